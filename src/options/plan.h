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

// A handshake that stays silent is allowed up to this many times `attempt_timeout`.
constexpr int kSlowHandshakeFactor = 4;

// Channel arguments, by name.
using Arguments = std::map<std::string, std::variant<int, std::string>, std::less<>>;

// Unset if it is missing, or of the other type.
template <typename T>
std::optional<T> FindArgument(const Arguments& arguments, absl::string_view name) {
  const auto found = arguments.find(name);
  const T* value = found != arguments.end() ? std::get_if<T>(&found->second) : nullptr;
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

// What a driver knows, and the settings cannot say.
struct DriverFacts {
  int grpc_release = 0;  // 1051 for 1.51
  Syntax syntax = Syntax::kStrict;
  Arguments arguments;                  // the user's
  std::optional<Security> credentials;  // the user's own, if any
  bool has_call_credentials = false;
  bool has_on_connect = false;
  bool has_socket_hooks = false;  // the user's own socket mutator or factory
  bool can_hand_off = true;       // the self-test has not failed
  // False for a channel that redial has taken over, unless the operator has asked for waiting.
  bool calls_wait_by_default = true;
  // What this user calls the setting `wait_for`.
  std::string wait_for_name = "options.wait_for";
};

// A target and its options, checked and worked out. It never changes, so any thread may read it.
struct Plan : Destination {
  Settings settings;  // with what the user's arguments say of the backoff
  DriverFacts driver;
  ServiceConfig service_config;
  Patterns wait_for;
  // How long a plain channel would let a dial go unanswered before it failed its calls.
  absl::Duration silence_limit = absl::Seconds(20);
  bool has_retry_policy = false;  // gRPC may retry the calls to some method
  std::string name_override;      // the name to verify, if it is not the one dialled
  std::string authority;          // of each call; empty if gRPC decides
  bool balanced = false;          // the user's own policy spreads calls over the addresses
  bool hands_off = false;  // gRPC gets its sockets from redial; otherwise it dials for itself

  // Whether calls need more than a connection.
  bool calls_need_ready() const { return driver.has_on_connect || settings.follow_health; }
};

// Reads the proxy variables. Fails with InvalidArgument.
absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(absl::string_view target,
                                                     const Settings& settings, DriverFacts driver);

// Whether `proxy` or `source_address` applies to this target, so that no plain channel will do.
bool HasOwnRoute(const Settings& settings, const Target& target);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_PLAN_H_
