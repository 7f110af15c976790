#ifndef REDIAL_CONNECTION_H_
#define REDIAL_CONNECTION_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <grpcpp/channel.h>

#include "redial/diagnosis.h"
#include "redial/export.h"
#include "redial/options.h"

namespace redial {
namespace internal {
class ConnectionState;
}

// What a plain gRPC channel, in any language, needs to take the same route. Pass it on unread.
struct Recipe {
  std::string target;
  std::vector<std::pair<std::string, std::variant<int, std::string>>> arguments;
  std::optional<Tls> tls;
};

class Connection;

// Those that are open in this process, the oldest first. Thread-safe.
REDIAL_EXPORT std::vector<Connection> Connections();

// A supervised channel with a handle. Copies share one connection, which lasts until Close, or
// until every copy and every reference to the channel has gone. Thread-safe.
class REDIAL_EXPORT Connection {
 public:
  enum class State {
    kConnecting,    // before the first connection
    kReady,         //
    kReconnecting,  // in an outage
    kGaveUp,        // waits and calls fail at once; dialling goes on if `reconnect` is set
    kClosed,
  };

  struct Counters {
    int64_t attempts = 0;
    int64_t connections = 0;
    int64_t outages = 0;               // connections lost, and not replaced at the first attempt
    absl::Duration downtime = {};      // in those outages, including the present one
    int64_t calls_waited = 0;          // calls that have had to wait for the server
    int64_t calls_failed_waiting = 0;  // those of them that ended while they waited
    int64_t calls_waiting = 0;         // now
  };

  // Starts connecting and returns without waiting.
  static absl::StatusOr<Connection> Open(std::string_view target, const Options& options = {});

  // The connection of a channel that redial made, by any function. Nothing for a plain channel.
  static std::optional<Connection> Of(const std::shared_ptr<grpc::ChannelInterface>& channel);

  // The same channel for the life of the connection.
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

  // Blocks until the server is ready, or fails as Connect does. Fails with Cancelled after Close,
  // and with DeadlineExceeded if `limit` passes first.
  absl::Status Wait(absl::Duration limit = absl::InfiniteDuration()) const;

  State state() const;
  Diagnosis diagnosis() const;
  Counters counters() const;
  // Unset if the target holds a secret, or the options hold credentials or PEM text. Also unset if
  // the option `proxy` or `source_address` applies, since a plain channel has neither.
  std::optional<Recipe> recipe() const;

  // Ends supervision. Waits, waiting calls and later calls fail with CANCELLED; calls under way go
  // on. Allows up to a second for earlier events to be delivered, and starts no callback after.
  void Close() const;

 private:
  friend class Group;
  friend std::vector<Connection> Connections();
  Connection(std::shared_ptr<grpc::Channel> channel,
             std::shared_ptr<internal::ConnectionState> state)
      : channel_(std::move(channel)), state_(std::move(state)) {}

  std::shared_ptr<grpc::Channel> channel_;
  std::shared_ptr<internal::ConnectionState> state_;
};

}  // namespace redial

#endif  // REDIAL_CONNECTION_H_
