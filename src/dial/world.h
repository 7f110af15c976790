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

// All that one connection's logic can do or know of the network, so that tests can make it up. No
// method blocks, or runs a callback before it returns. Destroying what a method gave abandons the
// work, and no callback follows. Loop only.
namespace redial::internal {

// An address that is silent for this long no longer holds up the next (RFC 8305's connection
// attempt delay).
constexpr absl::Duration kHeadStart = absl::Milliseconds(250);

// A TCP connection that redial has begun.
class Socket {
 public:
  enum class Fate {
    kOnOffer,
    kTaken,           // gRPC is shaking hands on it, or has connected
    kGivenUp,         // gRPC has asked for another, and this one is still open
    kSentAway,        // the peer said GOAWAY before gRPC had taken it
    kClosedWordless,  // before the peer had sent a byte
    kClosedUnused,    // before gRPC had taken it, or by gRPC before it had sent a byte
    kClosed,          // after the peer had spoken and gRPC had taken it
  };

  // Withdraws the offer. Once gRPC has taken the socket, it stays open.
  virtual ~Socket() = default;

  // Zero once connected, an errno once failed, and unset until then.
  virtual std::optional<int> error() const = 0;
  // With a proxy, the socket leads to the server only once this is open.
  virtual Tunnel tunnel() const { return {}; }

  // gRPC's next dial gets this socket.
  virtual void Offer() = 0;
  virtual Fate fate() = 0;
  // Ends gRPC's handshake.
  virtual void ShutDown() = 0;
};

struct ProbeOrder {
  // The addresses to examine. If this is empty, the probe takes the target's or looks its name up.
  std::vector<Address> addresses;
  absl::Duration limit;
  // Also find out whether a large packet gets through.
  bool thorough = false;
  // The peer has hung up on gRPC without a word. One connection is enough if it does so again.
  bool expects_hang_up = false;
};

// A step-by-step examination of each address, to find the cause. The server sees it.
class Probe {
 public:
  virtual ~Probe() = default;
  virtual Observation SeenSoFar() const = 0;
};

// How far a gRPC channel of its own goes with one address.
enum class Depth {
  kConnect,  // only whether it connects
  kCall,     // a health call, which gives gRPC's reason if it does not connect
};

class World {
 public:
  // Of gRPC's latest connection.
  struct Ending {
    bool answered = false;  // the server answered a call on it
    bool broke = false;     // it ended without notice, it went dead, or it cut a call
  };

  // Each is false only if that side is known not to have sent a byte.
  struct Speakers {
    bool grpc = true;
    bool peer = true;
  };

  virtual ~World() = default;

  virtual Time Now() = 0;

  // Besides the answers that it asked for, `on_answer` gets another connection's news that a name
  // which was missing is there.
  virtual std::unique_ptr<Resolver> OpenResolver(std::function<void(const Lookup&)> on_answer) = 0;
  // `on_news` runs when error(), tunnel() or fate() may have changed, except for the taking itself.
  // A socket that is `unseen` only finds out whether the port is open, and the server never accepts
  // it.
  virtual std::unique_ptr<Socket> Connect(const Address& address, bool unseen, Task on_news) = 0;
  // Fills in gRPC's verdict on the address in `seen`.
  virtual Job AskGrpc(AddressObservation* seen, Depth depth, Task on_done) = 0;
  virtual std::unique_ptr<Probe> StartProbe(ProbeOrder order,
                                            std::function<void(Observation)> on_done) = 0;
  virtual LocalFacts ReadLocalFacts(const Observation& seen) = 0;

  // gRPC has connected. Gives the peer, if that is known.
  virtual std::optional<Address> NoteConnected() = 0;
  // Whether a call has been answered on a connection that NoteConnected was not told of.
  virtual bool HasNewAnswer() = 0;
  // gRPC has failed, and has no socket of redial's on which it could still succeed.
  virtual void NoteFailed() = 0;
  virtual Ending LatestEnding() = 0;

  // Whether gRPC has asked for a socket since it was last given one. It does that for a call which
  // it has queued, or for a program that waits on the channel itself.
  virtual bool GrpcHasAsked() = 0;
  // In the handshake that gRPC has been asked to make now.
  virtual Speakers WhoHasSpoken() = 0;
  // Whether a thread is in Connect, Wait or one of their fellows.
  virtual bool HasWaits() = 0;
  // The sockets that listen for connections to this loopback address, each by a number that no
  // later one will have. Nothing is dialled to find that out.
  virtual std::set<uint32_t> LocalListeners(const Address& address) = 0;
  // The same for a fallback address, as of when the latest connection ended. Empty if that cannot
  // be told, because the process was stopped.
  virtual std::set<uint32_t> ListenersAtLoss(const Address& address) = 0;
  // Says whether this connection is polling a loopback port, and gives how many in the process are.
  virtual int CountLocalPollers(bool polling) = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_WORLD_H_
