#ifndef REDIAL_OPTIONS_PLAN_H_
#define REDIAL_OPTIONS_PLAN_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include "options/destination.h"
#include "options/patterns.h"
#include "options/service_config.h"
#include "options/settings.h"

namespace redial::internal {

// A handshake that gets no answer is allowed up to this many times `attempt_timeout`.
constexpr int kSlowHandshakeFactor = 4;

// Channel arguments, by name.
using Arguments = std::map<std::string, std::variant<int, std::string>, std::less<>>;

// Returns the argument's value, or nullopt if it is missing or is not of type T.
template <typename T>
std::optional<T> FindArgument(const Arguments& arguments, absl::string_view name) {
  const auto found = arguments.find(name);
  const T* value = found != arguments.end() ? std::get_if<T>(&found->second) : nullptr;
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

// Which of redial's sockets this system lets gRPC take.
enum class HandOffSupport {
  kNone,
  kIpv4Only,  // as on gVisor, where a second connect() must name the IP version of the first
  kFull,
};

// What the driver (the C++ or Python binding to gRPC) knows about a channel, beyond its Settings.
struct DriverFacts {
  int grpc_release = 0;  // 1051 for 1.51
  Syntax syntax = Syntax::kStrict;
  Arguments arguments;                  // the channel arguments that the user set
  std::optional<Security> credentials;  // the kind of credentials that the user made, if any
  bool has_call_credentials = false;
  bool has_on_connect = false;
  bool has_socket_hooks = false;  // the user's own socket mutator or factory
  // The results of the start-up self-tests. If gRPC calls the socket mutator, redial can track
  // gRPC's own sockets even where `hand_off` is kNone.
  bool calls_mutator = true;
  HandOffSupport hand_off = HandOffSupport::kFull;
  // Whether this machine has IPv6 beyond loopback. Tested only if `hand_off` is kIpv4Only.
  bool reaches_ipv6 = true;
  bool lacks_tcp_info = false;
  // True for a channel that was made through redial's equivalents of gRPC's own channel functions,
  // on a gRPC that lets channels with equal arguments share a subchannel.
  bool may_share = false;
  // False for a channel that the program made with plain gRPC and that redial has taken over,
  // unless an environment variable asks for calls to wait.
  bool calls_wait_by_default = true;
  Reader reader;
  std::string credentials_fault;  // as in Destination
  // The name of the setting `wait_for` in this user's interface, for messages.
  std::string wait_for_name = "options.wait_for";
};

// A target and its options, checked and worked out. It never changes, so any thread may read it.
struct Plan : Destination {
  // Includes any backoff that the user set through gRPC's channel arguments.
  Settings settings;
  DriverFacts driver;
  ServiceConfig service_config;
  Patterns wait_for;
  // How long a plain channel would let a dial go unanswered before it failed its calls.
  absl::Duration silence_limit = absl::Seconds(20);
  bool has_retry_policy = false;  // gRPC may retry the calls to some method
  std::string name_override;      // the name to verify, if it is not the one dialled
  std::string authority;          // the :authority of each call; empty if gRPC decides
  bool balanced = false;          // the user's own policy spreads calls over the addresses
  bool hands_off = false;  // gRPC gets its sockets from redial; otherwise it dials for itself
  bool is_shared = false;  // further channels with the same settings may join this connection

  // Whether calls must also wait for on_connect or a health check, once there is a connection.
  bool calls_need_ready() const { return driver.has_on_connect || settings.follow_health; }
};

// Checks `target` and `settings`, and works out the Plan. Reads the proxy environment variables.
// Fails with InvalidArgument.
absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(absl::string_view target,
                                                     const Settings& settings, DriverFacts driver);

// Whether this system keeps redial from giving gRPC the sockets that this plan may need.
bool SystemForbidsHandOff(const Plan& plan);

// Whether `proxy` or `source_address` applies to this target, so that no plain channel will do.
bool HasOwnRoute(const Settings& settings, const Target& target);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_PLAN_H_
