#ifndef REDIAL_DIAL_DRIVER_H_
#define REDIAL_DIAL_DRIVER_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "dial/world.h"

// The interfaces through which redial's language-independent code works with gRPC. The C++ and
// Python bindings (the "drivers") each implement them. Unless a method says otherwise:
// - It may be called only on the event loop.
// - It does not block.
// - Any callback that it is given runs later, never before the method returns.
// - If it returns a Job, destroying the Job cancels the work.
namespace redial::internal {

class TlsClient;

enum class ChannelState {
  kIdle,
  kConnecting,
  kReady,
  // gRPC's TRANSIENT_FAILURE. The channel stays in this state during later connection attempts,
  // until one succeeds.
  kFailed,
};

using OnHealth = std::function<void(const Health&)>;

// Describes the calls and state watchers that are waiting on a channel that has no connection.
struct Demand {
  // The driver numbers the calls that find no connection, from 1. This is the highest number so
  // far.
  int64_t latest_call = 0;
  // True if any call is waiting for a connection now.
  bool has_calls = false;
  // True if any waiting call is to fail after one failed attempt.
  bool has_impatient_calls = false;
  // True if something other than a call is waiting for the channel's state to change.
  bool has_watchers = false;
};

// Controls the gRPC channel of one connection.
class Driver {
 public:
  virtual ~Driver() = default;

  // Thread-safe.
  virtual ChannelState State() = 0;
  // `on_left` runs once the channel has left `state`, even if it is back in it by then.
  virtual Job Watch(ChannelState state, Task on_left) = 0;
  // Takes the channel out of kIdle. If `skip_backoff` is true, also cuts short gRPC's backoff delay
  // after a failed connection attempt.
  virtual void Wake(bool skip_backoff) = 0;
  // Call when a socket has ended. Makes a thread poll gRPC's sockets, without which an old gRPC
  // would not notice the end.
  virtual void ReadSockets() = 0;

  // Makes one call to grpc.health.v1's Check, which ends within the attempt timeout.
  virtual Job CheckHealth(OnHealth on_done) = 0;
  // Calls `on_change` for each change in the server's health. Uses grpc.health.v1's Watch, and
  // falls back on Check when the Watch stream ends. If a Check does not find the server healthy
  // (because of NOT_SERVING or a failed RPC, say), reports that result and then stops.
  virtual Job FollowHealth(OnHealth on_change) = 0;
  virtual Job RunOnConnect(std::function<void(const absl::Status&)> on_done) = 0;

  virtual Demand ReadDemand() = 0;
  // Returns true if the channel may be told to connect now. If false, wait briefly and ask again.
  //
  // gRPC sends its queued calls as soon as it connects, which is too early if they must wait for
  // the user's on_connect callback. In that case the driver cancels the queued calls, and this
  // method returns false until they are gone.
  virtual bool IsClearToConnect() = 0;
};

// The operations that a probe (a diagnostic connection to one address) needs and that depend on the
// user's credentials. Only the driver (the C++ or Python binding) holds those credentials, so it
// implements this interface.
class ProbeTools {
 public:
  virtual ~ProbeTools() = default;

  // Returns null in a build without OpenSSL. The first call is slow, so do not call this on the
  // event loop. Thread-safe.
  virtual std::shared_ptr<const TlsClient> GetTlsClient() const = 0;
  // Connects a separate gRPC channel to the address in `seen`, and records the outcome in `seen`.
  // We ask gRPC because only gRPC can verify the server's certificate with the user's credentials.
  // The channel has just one address, so that we know which server the outcome is about. `mutate`,
  // if set, becomes the channel's socket mutator.
  virtual Job AskGrpc(AddressObservation* seen, Depth depth, std::function<bool(int fd)> mutate,
                      Task on_done) const = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_DRIVER_H_
