#ifndef REDIAL_DIAL_DRIVER_H_
#define REDIAL_DIAL_DRIVER_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "dial/world.h"

// The little that the core needs of a gRPC. The rules of World hold here too.
namespace redial::internal {

class TlsClient;

enum class ChannelState {
  kIdle,
  kConnecting,
  kReady,
  kFailed,  // it stays so through later dials, until one succeeds
};

using OnHealth = std::function<void(const Health&)>;

// What the program wants of a channel that has no connection.
struct Demand {
  // The driver numbers the calls that find no connection, from 1. This is the latest number.
  int64_t latest_call = 0;
  bool has_calls = false;            // some are waiting now
  bool has_impatient_calls = false;  // some of those wait for only one attempt
  bool has_watchers = false;         // something other than a call waits for the channel's state
};

// Works the connection's one channel.
class Driver {
 public:
  virtual ~Driver() = default;

  // Thread-safe.
  virtual ChannelState State() = 0;
  // `on_left` runs once the channel has left `state`, even if it is back in it by then.
  virtual Job Watch(ChannelState state, Task on_left) = 0;
  // Takes the channel out of kIdle. With `skip_backoff`, it also ends a wait after a failure.
  virtual void Wake(bool skip_backoff) = 0;
  // A socket has ended. An old gRPC does not notice that unless a thread reads for it.
  virtual void ReadSockets() = 0;

  // One call of grpc.health.v1's Check, which ends within the attempt timeout.
  virtual Job CheckHealth(OnHealth on_done) = 0;
  // Reports each change, until one that fails.
  virtual Job FollowHealth(OnHealth on_change) = 0;
  virtual Job RunOnConnect(std::function<void(const absl::Status&)> on_done) = 0;

  virtual Demand ReadDemand() = 0;
  // False while gRPC may hold a call that would go to a new connection ahead of on_connect. The
  // driver sees to it that this does not last.
  virtual bool IsClearToConnect() = 0;
};

// What probes need of a driver, which holds the credentials.
class ProbeTools {
 public:
  virtual ~ProbeTools() = default;

  // Null in a build without OpenSSL. Slow at first, so not for the loop. Thread-safe.
  virtual std::shared_ptr<const TlsClient> GetTlsClient() const = 0;
  // Tries the address in `seen` with a gRPC channel of its own, and fills in the verdict. Only gRPC
  // can say whether the user's credentials accept a server, and only a channel with one address
  // says it of the right one. `mutate`, if it is set, is to be that channel's socket mutator.
  virtual Job AskGrpc(AddressObservation* seen, Depth depth, std::function<bool(int fd)> mutate,
                      Task on_done) const = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_DRIVER_H_
