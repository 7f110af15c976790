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
#include "options/service_config.h"
#include "options/settings.h"

namespace redial::internal {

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
};

// A target and its options, checked and worked out. It never changes, so any thread may read it.
struct Plan : Destination {
  Settings settings;  // with what the user's arguments say of the backoff
  DriverFacts driver;
  ServiceConfig service_config;
  std::string name_override;  // the name to verify, if it is not the one dialled
  std::string authority;      // of each call; empty if gRPC decides
  bool balanced = false;      // the user's own policy spreads calls over the addresses
  bool hands_off = false;     // gRPC gets its sockets from redial; otherwise it dials for itself

  // Whether calls need more than a connection.
  bool calls_need_ready() const { return driver.has_on_connect || settings.follow_health; }
};

// Reads the proxy variables. Fails with InvalidArgument.
absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(absl::string_view target,
                                                     const Settings& settings, DriverFacts driver);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_PLAN_H_
