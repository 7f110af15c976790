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

// The longest that redial waits for a handshake is `attempt_timeout` multiplied by this factor.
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

// The kinds of connected socket that redial can hand over to gRPC on this operating system.
enum class HandOffSupport {
  kNone,
  // Only IPv4 sockets can be handed to gRPC, as on gVisor. gRPC calls connect() again on the socket
  // that it is handed, with a placeholder address that is normally IPv4. gVisor fails that call if
  // the socket is already connected to an IPv6 address.
  kIpv4Only,
  kFull,
};

// What the driver (the C++ or Python binding to gRPC) knows about a channel, beyond its Settings.
struct DriverFacts {
  int grpc_release = 0;  // gRPC's version, encoded so that 1.51 is 1051
  Syntax syntax = Syntax::kStrict;
  Arguments arguments;                  // the channel arguments that the user set
  std::optional<Security> credentials;  // the kind of credentials that the user made, if any
  bool has_call_credentials = false;
  bool has_on_connect = false;
  // True if the user has set a socket mutator or a socket factory of their own.
  bool has_socket_hooks = false;
  // This field and the next three hold the results of redial's start-up self-tests.
  //
  // True if gRPC calls a socket mutator. The mutator lets redial monitor the sockets that gRPC
  // opens, even on a system where redial cannot give gRPC connected sockets (`hand_off` is kNone).
  bool calls_mutator = true;
  HandOffSupport hand_off = HandOffSupport::kFull;
  // Whether this machine has IPv6 beyond loopback. Tested only if `hand_off` is kIpv4Only.
  bool reaches_ipv6 = true;
  bool lacks_tcp_info = false;
  // True if this channel is allowed to share a TCP connection with others that have equal settings.
  // The channel must come from a drop-in replacement for a gRPC function, such as
  // redial::CreateChannel(). The gRPC in use must also give channels with equal arguments the same
  // subchannel.
  bool may_share = false;
  // True if a channel that shares a connection can be stuck for seconds in a backoff that another
  // channel began. That happens in C++ before gRPC 1.58: see grpc/compat/shared_backoff.h.
  bool sticks_in_shared_backoff = false;
  // Whether a call waits for a connection when no setting says if it should. This is normally true.
  // The exception is a channel that a Python program made with plain grpcio, and that redial
  // intercepted through redial.install(). Calls on such a channel wait by default only if an
  // environment variable asks for that.
  bool calls_wait_by_default = true;
  Vocabulary vocabulary;
  // Describes a fault that redial found in the credentials that the program supplied, if any.
  std::string credentials_fault;
};

// A target and its validated options, with the values derived from them. A Plan never changes, so
// any thread may read it.
struct Plan : Destination {
  // Includes any backoff that the user set through gRPC's channel arguments.
  Settings settings;
  DriverFacts driver;
  ServiceConfig service_config;
  Patterns wait_for;
  // How long a plain gRPC channel would wait for an answer to a connection attempt before failing
  // its calls.
  absl::Duration silence_limit = absl::Seconds(20);
  // True if gRPC may apply a retry policy to at least one method.
  bool has_retry_policy = false;
  // The name to verify in the server's certificate, in place of the target's host. Empty if there
  // is no such override.
  std::string name_override;
  // The :authority header of each call. Empty if gRPC chooses it.
  std::string authority;
  // True if the user has chosen a load-balancing policy that spreads calls over the addresses.
  bool is_load_balanced = false;
  // True if redial connects the sockets and hands them to gRPC. False if gRPC opens its own.
  bool supplies_sockets = false;
  // True if later channels with the same settings may share this connection.
  bool is_shared = false;

  // Whether calls must also wait for on_connect or a health check, once there is a connection.
  bool calls_need_ready() const { return driver.has_on_connect || settings.follow_health; }
};

// Checks `target` and `settings`, and works out the Plan. Reads the proxy environment variables.
// Fails with InvalidArgument.
absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(absl::string_view target,
                                                     const Settings& settings, DriverFacts driver);

// Returns true if, on this operating system, redial cannot hand gRPC some kind of socket that
// `plan` may need (see HandOffSupport).
bool SystemForbidsHandOff(const Plan& plan);

// Whether `settings.proxy` or `settings.source_address` applies to `target`. If so, a plain gRPC
// channel could not reach the server in the same way.
bool HasOwnRoute(const Settings& settings, const Target& target);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_PLAN_H_
