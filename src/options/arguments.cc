#include "options/arguments.h"

#include <algorithm>
#include <climits>
#include <cstdlib>

namespace redial::internal {
namespace {

constexpr int kLastReleaseWithoutIdleTimeout = 1051;
constexpr absl::Duration kGrpcsDialTimeout = absl::Seconds(20);
constexpr absl::Duration kShortestBackoffThatGrpcTakes = absl::Milliseconds(100);
// gRPC randomly varies its backoff by up to 20%. To make gRPC's timer always fire after one of
// redial's timers, give gRPC redial's delay times this factor (1.3 * 0.8 is still above 1).
constexpr double kPastJitter = 1.3;
// The minimum time between gRPC's DNS look-ups. With its default of 30 s, gRPC would be slow to
// notice a name's new address.
constexpr int kLookUpAgainAfterMs = 100;
// A longer minimum for a balancing policy, which looks the name up again and again while any
// replica is dead.
constexpr int kBalancedLookUpAgainAfterMs = 1000;

int Milliseconds(absl::Duration duration) {
  return static_cast<int>(std::clamp<int64_t>(absl::ToInt64Milliseconds(duration), 1, INT_MAX));
}

// The settings of gRPC's own reconnect backoff. They also set the time limit of each connection
// attempt: gRPC uses the current backoff delay or `dial_timeout`, whichever is longer.
struct GrpcBackoff {
  absl::Duration initial;
  absl::Duration max;
  absl::Duration dial_timeout;
};

Backoff RedialsBackoff(const Plan& plan) {
  const bool is_one_local_server = plan.route.local && !plan.is_load_balanced;
  return plan.settings.backoff.value_or(is_one_local_server ? Backoff::Local() : Backoff::Remote());
}

absl::Duration LongestHandshake(const Plan& plan) {
  return kSlowHandshakeFactor * plan.settings.attempt_timeout;
}

// Returns gRPC's backoff for a channel on which gRPC opens the sockets but redial times the
// attempts. redial starts an attempt by "waking" the channel: asking it to connect, and cutting its
// backoff short. gRPC's own backoff must grow longer than redial's, so that redial sets the pace.
// gRPC also uses the backoff as a handshake's time limit. That limit therefore starts at
// `attempt_timeout`, and grows with the backoff to LongestHandshake() or more.
GrpcBackoff BackoffBeneathWakes(const Plan& plan) {
  const absl::Duration attempt = plan.settings.attempt_timeout;
  return {attempt, std::max(LongestHandshake(plan), kPastJitter * RedialsBackoff(plan).max),
          attempt};
}

// redial does not watch each replica of a balanced channel, so only gRPC's own backoff reconnects
// to one. That backoff must be no slower than on a plain channel.
GrpcBackoff BackoffOfReplicas(const Plan& plan) {
  const auto on_plain_channel = [&](const char* name, absl::Duration otherwise) {
    const std::optional<int> given = FindArgument<int>(plan.driver.arguments, name);
    return given ? absl::Milliseconds(*given) : otherwise;
  };
  const Backoff ours = RedialsBackoff(plan);
  const Backoff spec = Backoff::GrpcSpec();
  return {
      std::min(ours.initial, on_plain_channel("grpc.initial_reconnect_backoff_ms", spec.initial)),
      std::min(ours.max, on_plain_channel("grpc.max_reconnect_backoff_ms", spec.max)),
      LongestHandshake(plan)};
}

GrpcBackoff ChooseBackoff(const Plan& plan, DialTiming timing) {
  // When redial hands connected sockets to gRPC, redial itself aborts a handshake that outlasts
  // LongestHandshake(). gRPC's backoff and connect timeout must not expire first, so this value is
  // a little longer than redial's limit. A much longer one would cost memory, because an old gRPC
  // keeps a closed channel alive until those timers fire.
  const absl::Duration after_redials = kPastJitter * LongestHandshake(plan);
  switch (timing) {
    case DialTiming::kHandOff:
      return {after_redials, after_redials, after_redials};
    case DialTiming::kHandOffWithoutReset:
      return {kShortestBackoffThatGrpcTakes, kShortestBackoffThatGrpcTakes, after_redials};
    case DialTiming::kGrpcAndWakeUps:
      return plan.is_load_balanced ? BackoffOfReplicas(plan) : BackoffBeneathWakes(plan);
    case DialTiming::kGrpc:
      break;
  }
  return {RedialsBackoff(plan).initial, RedialsBackoff(plan).max, LongestHandshake(plan)};
}

// Returns the arguments that redial depends on. They override the user's.
Arguments Required(const Plan& plan, DialTiming timing) {
  const auto at_least_the_shortest = [](absl::Duration duration) {
    return Milliseconds(std::max(duration, kShortestBackoffThatGrpcTakes));
  };
  const GrpcBackoff backoff = ChooseBackoff(plan, timing);
  Arguments required = {
      {"grpc.initial_reconnect_backoff_ms", at_least_the_shortest(backoff.initial)},
      {"grpc.max_reconnect_backoff_ms", at_least_the_shortest(backoff.max)},
      {"grpc.min_reconnect_backoff_ms", at_least_the_shortest(backoff.dial_timeout)},
      // With the global subchannel pool, this channel could inherit another channel's backoff.
      {"grpc.use_local_subchannel_pool", 1}};
  const bool gets_tunnels = plan.route.tunnels && timing != DialTiming::kGrpc;
  if (plan.route.direct || gets_tunnels) required["grpc.enable_http_proxy"] = 0;
  return required;
}

// Returns the arguments that apply unless the user has set them. gRPC copies the arguments many
// times for each connection, so any that would change nothing is left out.
Arguments Defaults(const Plan& plan, DialTiming timing) {
  const Settings& settings = plan.settings;
  Arguments defaults = {{"grpc.max_receive_message_length", settings.max_receive_message_bytes}};
  if (settings.max_send_message_bytes != INT_MAX)
    defaults["grpc.max_send_message_length"] = settings.max_send_message_bytes;
  if (!settings.service_config.empty()) defaults["grpc.service_config"] = settings.service_config;
  // Make TLS verify the intended server name, whichever address the connection goes to.
  if (!plan.name_override.empty()) defaults["grpc.ssl_target_name_override"] = plan.name_override;
  if (!plan.authority.empty()) defaults["grpc.default_authority"] = plan.authority;
  if ((plan.route.local || !settings.use_proxy) &&
      std::getenv("GRPC_ADDRESS_HTTP_PROXY") != nullptr)
    defaults["grpc.address_http_proxy_enabled_addresses"] = "0.0.0.0/32";
  if (const auto& keepalive = settings.keepalive) {
    defaults["grpc.keepalive_time_ms"] = Milliseconds(keepalive->interval);
    defaults["grpc.keepalive_timeout_ms"] = Milliseconds(keepalive->timeout);
    // Newer gRPC reads the ping timeout from this argument, and not from keepalive_timeout_ms.
    defaults["grpc.http2.ping_timeout_ms"] = Milliseconds(keepalive->timeout);
    defaults["grpc.keepalive_permit_without_calls"] = keepalive->while_idle ? 1 : 0;
    // By default gRPC stops after two pings with no data sent in between. That would end keepalive
    // during a long RPC that only waits for the server. Zero removes the limit.
    defaults["grpc.http2.max_pings_without_data"] = 0;
  }
  if (timing == DialTiming::kGrpcAndWakeUps || timing == DialTiming::kGrpc) {
    defaults["grpc.dns_min_time_between_resolutions_ms"] =
        plan.is_load_balanced ? kBalancedLookUpAgainAfterMs : kLookUpAgainAfterMs;
  }
  if (timing == DialTiming::kGrpc) return defaults;
  if (plan.driver.grpc_release > kLastReleaseWithoutIdleTimeout)
    defaults["grpc.client_idle_timeout_ms"] = INT_MAX;
  // Turn off channelz's traces, which cost time and memory. They would also fill with noise: when
  // gRPC tries to connect and redial has no socket ready, redial's socket mutator fails the attempt
  // on purpose, and channelz would record each such failure.
  defaults["grpc.max_channel_trace_event_memory_per_node"] = 0;
  return defaults;
}

}  // namespace

Arguments MakeArguments(const Plan& plan, DialTiming timing) {
  Arguments arguments = Required(plan, timing);
  for (auto& [name, value] : Defaults(plan, timing)) {
    if (plan.driver.arguments.count(name) == 0) arguments.emplace(name, std::move(value));
  }
  return arguments;
}

Arguments MakeSupervisedArguments(const Plan& plan, DialTiming timing) {
  Arguments arguments = MakeArguments(plan, timing);
  // On gRPC 1.51 every channel argument adds over 1% to the time of connecting, because gRPC copies
  // them all many times. So up to three arguments that would change nothing are dropped here.
  //
  // The private subchannel pool is not needed if the channel has redial's socket mutator. gRPC
  // shares a subchannel only between channels with equal arguments, and the mutator is an argument.
  // So the channel can share only with channels to which redial has given the same mutator.
  const bool has_mutator = plan.driver.calls_mutator && !plan.driver.has_socket_hooks;
  if (has_mutator || plan.is_shared) arguments.erase("grpc.use_local_subchannel_pool");
  // "min_reconnect_backoff" is really gRPC's time limit for a dial, and "max_reconnect_backoff"
  // caps the delay between dials. With kHandOff, redial sets both to the initial backoff, only so
  // that gRPC's timers never fire before redial's. gRPC's defaults do that too if the initial
  // backoff lies between them. But a value that the user has set must still be overridden.
  const absl::Duration initial = ChooseBackoff(plan, timing).initial;
  const bool defaults_serve = timing == DialTiming::kHandOff && initial >= kGrpcsDialTimeout &&
                              initial <= Backoff::GrpcSpec().max;
  for (const char* name : {"grpc.min_reconnect_backoff_ms", "grpc.max_reconnect_backoff_ms"}) {
    if (defaults_serve && plan.driver.arguments.count(name) == 0) arguments.erase(name);
  }
  return arguments;
}

std::optional<Arguments> RecipeArguments(const Plan& plan) {
  const Tls tls = plan.settings.tls.value_or(Tls{});
  const bool has_own_proxy = plan.route.proxy && plan.route.proxy->exemption.empty();
  if (has_own_proxy || plan.route.source) return std::nullopt;
  if (!plan.target.secrets.empty() || plan.driver.credentials || plan.driver.has_call_credentials ||
      !(tls.ca_pem.empty() && tls.cert_pem.empty() && tls.key_pem.empty()))
    return std::nullopt;
  Arguments arguments = MakeArguments(plan, DialTiming::kGrpc);
  arguments.insert(plan.driver.arguments.begin(), plan.driver.arguments.end());
  // The result may be shown to the user, or passed to a program in another language. So drop the
  // user agent, which is specific to this program's language. Also drop the three proxy arguments,
  // which can hold a password.
  for (const char* name : {"grpc.primary_user_agent", "grpc.http_proxy", "grpc.address_http_proxy",
                           "grpc.http_connect_headers"})
    arguments.erase(name);
  return arguments;
}

absl::Duration PingTimeout(const Plan& plan) {
  const Arguments& given = plan.driver.arguments;
  const std::optional<Keepalive>& keepalive = plan.settings.keepalive;
  if (FindArgument<int>(given, "grpc.keepalive_time_ms").value_or(keepalive ? 1 : INT_MAX) ==
      INT_MAX)
    return absl::InfiniteDuration();
  absl::Duration timeout = keepalive.value_or(Keepalive{}).timeout;
  for (const char* name : {"grpc.keepalive_timeout_ms", "grpc.http2.ping_timeout_ms"})
    timeout =
        std::min(timeout, absl::Milliseconds(FindArgument<int>(given, name).value_or(INT_MAX)));
  return timeout;
}

std::string ProbeUri(const Plan& plan, const std::optional<Address>& address) {
  const bool grpc_asks_proxy = plan.route.proxy && !plan.route.tunnels;
  return address && !grpc_asks_proxy ? address->ToUri() : OwnDialUri(plan);
}

std::string OwnDialUri(const Plan& plan) {
  const Route& route = plan.route;
  if (!plan.is_load_balanced || route.first_fallback == route.addresses.size()) return route.uri;
  return ListUri({route.addresses.begin(), route.addresses.begin() + route.first_fallback});
}

}  // namespace redial::internal
