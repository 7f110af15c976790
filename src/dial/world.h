#ifndef REDIAL_DIAL_WORLD_H_
#define REDIAL_DIAL_WORLD_H_

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "diagnosis/observation.h"
#include "dns/shared_resolver.h"
#include "runtime/system.h"

// The interface between one connection's logic and the network, so that tests can substitute a
// fake. No method blocks, or runs a callback before it returns. Destroying the object that a method
// returned cancels the work, and no callback follows. For use only on the event loop.
namespace redial::internal {

// If an address has not answered a connect within this time, the next address is tried in parallel
// (RFC 8305's connection attempt delay).
constexpr absl::Duration kHeadStart = absl::Milliseconds(250);

// A TCP connection that redial has begun.
class Socket {
 public:
  // What has become of the socket since Offer() made it available to gRPC.
  enum class Fate {
    kOnOffer,
    // gRPC has taken the socket, and its handshake is under way or has succeeded.
    kTaken,
    // gRPC has asked for another socket, although this socket is still open.
    kGivenUp,
    // The peer sent a GOAWAY before gRPC had taken the socket.
    kSentAway,
    // The socket closed before the peer had sent a byte.
    kClosedWordless,
    // The socket closed before gRPC took it, or gRPC closed it without having sent a byte.
    kClosedUnused,
    // The socket closed after gRPC had taken it and the peer had sent data.
    kClosed,
  };

  // Withdraws the offer. If gRPC has already taken the socket, the connection stays open.
  virtual ~Socket() = default;

  // Zero once connected, an errno once failed, and unset until then.
  virtual std::optional<int> error() const = 0;
  // The state of the proxy's tunnel. With a proxy, the socket reaches the server only once the
  // tunnel is open.
  virtual Tunnel tunnel() const { return {}; }

  // Makes this socket available to gRPC, which takes it in place of its own when it next dials.
  virtual void Offer() = 0;
  virtual Fate fate() = 0;
  // Shuts the socket down, which aborts gRPC's handshake on it.
  virtual void ShutDown() = 0;
};

struct ProbeOrder {
  // The addresses to examine. If this is empty, the probe (see Probe below) uses the target's own
  // addresses, or looks the target's name up.
  std::vector<Address> addresses;
  absl::Duration limit;
  // Also find out whether a large packet gets through.
  bool thorough = false;
  // True if, before this probe, the peer closed a connection of the program's gRPC channel without
  // sending a byte. If the peer closes the probe's first connection in the same way, the probe
  // makes no further connections.
  bool expects_hang_up = false;
};

// A step-by-step examination of each address, to find the cause of a failure. It makes real
// connections, which the server sees.
class Probe {
 public:
  virtual ~Probe() = default;
  virtual Observation SeenSoFar() const = 0;
};

// How much AskGrpc() does on the separate gRPC channel that it opens to one address.
enum class Depth {
  // Only find out whether the channel connects.
  kConnect,
  // Make a health check call. If the channel cannot connect, the call's status gives gRPC's reason.
  kCall,
};

class World {
 public:
  // What is known of how gRPC's latest connection ended.
  struct Ending {
    // True if the server answered at least one call on the connection.
    bool answered = false;
    // True if the connection ended without notice from the server, or its peer was found dead, or
    // its end made a call fail.
    bool broke = false;
  };

  // Which sides may have sent data. Each field is false only if that side is known not to have sent
  // a byte.
  struct Speakers {
    bool grpc = true;
    bool peer = true;
  };

  virtual ~World() = default;

  virtual Time Now() = 0;

  // `on_answer` gets the results of this resolver's look-ups. If the latest result had no address,
  // `on_answer` is also called when another connection's look-up resolves the same name.
  virtual std::unique_ptr<Resolver> OpenResolver(std::function<void(const Lookup&)> on_answer) = 0;
  // Starts a TCP connection. `on_news` runs when the state of the returned Socket may have changed.
  // It does not run when gRPC starts to use the socket (see Socket::Offer()).
  //
  // If `tests_port_only` is true, the socket only finds out whether the port is open. It withholds
  // the last ACK of the TCP handshake and then sends a reset, so a Linux server's accept() never
  // sees the connection.
  virtual std::unique_ptr<Socket> Connect(const Address& address, bool tests_port_only,
                                          Task on_news) = 0;
  // Connects a separate gRPC channel to the address in `seen`, and records the outcome in `seen`.
  virtual Job AskGrpc(AddressObservation* seen, Depth depth, Task on_done) = 0;
  virtual std::unique_ptr<Probe> StartProbe(ProbeOrder order,
                                            std::function<void(Observation)> on_done) = 0;
  virtual LocalFacts ReadLocalFacts(const Observation& seen) = 0;

  // Records that gRPC has connected. Returns the peer's address, if it is known.
  virtual std::optional<Address> NoteConnected() = 0;
  // Whether the server has answered an RPC on a connection that NoteConnected() has not recorded
  // yet. gRPC can connect, complete an RPC and disconnect again between two readings of the
  // channel's state. The answer is then the only evidence that the connection existed.
  virtual bool HasNewAnswer() = 0;
  // Records that gRPC's handshake has failed, and that no handshake can still succeed on any socket
  // that redial has given to gRPC.
  virtual void NoteFailed() = 0;
  virtual Ending LatestEnding() = 0;

  // Whether gRPC has asked for a socket since it was last given one. It does that for a call which
  // it has queued, or for a program that waits on the channel itself.
  virtual bool GrpcHasAsked() = 0;
  // Which sides may have sent data in the current handshake.
  virtual Speakers WhoHasSpoken() = 0;
  // Whether any thread is blocked in Connect, Wait or a similar function of the public API.
  virtual bool HasWaits() = 0;
  // Returns an ID for each socket that listens on this loopback address. No later socket will have
  // the same ID. This makes no connection.
  virtual std::set<uint32_t> LocalListeners(const Address& address) = 0;
  // Returns the IDs of the sockets that were listening on `address` when the latest connection
  // ended. Only fallback loopback addresses are recorded, such as ::1 for a target of 127.0.0.1. If
  // the server on 127.0.0.1 dies, a socket that was already listening on ::1 belongs to an
  // unrelated program, which must not get our calls.
  //
  // Returns nothing if this process was suspended when the connection ended. The sockets were then
  // listed late, and could include that of the restarted server.
  virtual std::set<uint32_t> ListenersAtLoss(const Address& address) = 0;
  // Records whether this connection is polling a loopback port, and returns how many connections in
  // the process are doing so.
  virtual int CountLocalPollers(bool polling) = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_WORLD_H_
