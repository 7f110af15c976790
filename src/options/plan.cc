#include "options/plan.h"

#include <cstdlib>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include "options/backoff_changes.h"
#include "options/environment.h"
#include "options/validate.h"
#include "options/waiting.h"
#include "route/text.h"

namespace redial::internal {
namespace {

bool IsBlank(const std::string& text) { return absl::StripAsciiWhitespace(text).empty(); }

bool HasOwnProxy(const Settings& settings) {
  return settings.use_proxy && !IsBlank(settings.proxy);
}

absl::StatusOr<Address> ParseSourceAddress(absl::string_view typed) {
  absl::string_view text = absl::StripAsciiWhitespace(typed);
  if (absl::StartsWith(text, "[")) text = absl::StripSuffix(text.substr(1), "]");
  if (const std::optional<Address> address = Address::FromIp(text, /*port=*/0)) return *address;
  return absl::InvalidArgumentError(
      absl::StrCat("source_address is \"", Printable(typed, 100),
                   "\": it must be an IP address of this machine, with no port"));
}

absl::StatusOr<Route> ChooseRoute(const Target& target, const Settings& settings,
                                  const DriverFacts& driver) {
  const bool is_remote = !IsOnThisMachine(target);
  RouteRules rules;
  rules.fallback = settings.fallback;
  if (is_remote && HasOwnProxy(settings)) {
    absl::StatusOr<Proxy> proxy = ParseProxy(settings.proxy);
    if (!proxy.ok()) return proxy.status();
    rules.chosen_proxy = *std::move(proxy);
  }
  const bool follows_variables = FindArgument<int>(driver.arguments, "grpc.enable_http_proxy") != 0;
  rules.use_proxy = settings.use_proxy && (rules.chosen_proxy || follows_variables);
  rules.proxy.grpc_release = driver.grpc_release;
  rules.proxy.variables = [&](const char* name) -> std::optional<std::string> {
    if (absl::StartsWith(name, "grpc.")) return FindArgument<std::string>(driver.arguments, name);
    if (const char* value = std::getenv(name)) return value;
    return std::nullopt;
  };
  rules.localhost = LocalhostAddresses();
  Route route = MakeRoute(target, rules);
  // The user's socket mutator or factory can reroute gRPC's sockets, for example by binding them to
  // an interface. A socket that redial opened might then not reach the same server. So mark the
  // route as opaque, which leaves all connecting to gRPC.
  route.opaque = route.opaque || driver.has_socket_hooks;
  if (route.proxy) {
    route.proxy->headers =
        FindArgument<std::string>(driver.arguments, "grpc.http_connect_headers").value_or("");
  }
  if (is_remote && !IsBlank(settings.source_address)) {
    const absl::StatusOr<Address> source = ParseSourceAddress(settings.source_address);
    if (!source.ok()) return source.status();
    route.source = *source;
  }
  return route;
}

// If the user has set gRPC's reconnect backoff through channel arguments, applies those values to
// redial's own settings.
void AdoptReconnectBackoff(const Arguments& arguments, Settings& settings) {
  const auto given = [&](const char* name) -> std::optional<absl::Duration> {
    const std::optional<int> value = FindArgument<int>(arguments, name);
    return value > 0 ? std::optional(absl::Milliseconds(*value)) : std::nullopt;
  };
  // Despite its name, this argument is gRPC's timeout for one attempt.
  settings.attempt_timeout = std::max(
      settings.attempt_timeout, given("grpc.min_reconnect_backoff_ms").value_or(absl::Duration()));
  if (settings.backoff) return;
  BackoffChanges changes;
  changes.initial = given("grpc.initial_reconnect_backoff_ms");
  changes.max = given("grpc.max_reconnect_backoff_ms");
  if (!changes.initial && !changes.max) return;
  if (changes.max && changes.max < changes.initial) changes.initial = changes.max;
  changes.multiplier = Backoff::GrpcSpec().multiplier;
  changes.jitter = Backoff::GrpcSpec().jitter;
  changes.ApplyTo(settings.backoff);
}

// Returns how long to wait for an answer to a connection attempt.
//
// Despite its name, grpc.min_reconnect_backoff_ms is gRPC's timeout for one attempt. If the program
// has set it, this returns what gRPC would use: that timeout or the initial backoff, whichever is
// longer. Otherwise this returns redial's limit for a slow handshake, which by default is the same
// 20 s as gRPC's.
absl::Duration SilenceLimit(const Arguments& arguments, const Settings& settings) {
  const int dial_ms = FindArgument<int>(arguments, "grpc.min_reconnect_backoff_ms").value_or(0);
  if (dial_ms <= 0) return kSlowHandshakeFactor * settings.attempt_timeout;
  const std::optional<int> first_ms =
      FindArgument<int>(arguments, "grpc.initial_reconnect_backoff_ms");
  return std::max(absl::Milliseconds(dial_ms),
                  first_ms ? absl::Milliseconds(*first_ms) : Backoff::GrpcSpec().initial);
}

// Returns the authority, with a port only if the user typed one, as on a plain channel. A proxy or
// load balancer may route by the exact text.
std::string AuthorityAsTyped(const Plan& plan) {
  const std::string& authority = plan.route.authority;
  return plan.target.port_typed ? authority : authority.substr(0, authority.rfind(':'));
}

// Fills in the fields of `plan` that serve only to word a diagnosis.
void AddFactsForHints(Plan& plan) {
  const DriverFacts& driver = plan.driver;
  const std::optional<Tls>& tls = plan.settings.tls;
  plan.vocabulary = driver.vocabulary;
  plan.credentials_fault = driver.credentials_fault;
  plan.may_send_token = driver.has_call_credentials || (driver.vocabulary.has_own_credentials &&
                                                        plan.security != Security::kPlaintext);
  plan.may_use_default_roots = !tls || (tls->ca_file.empty() && tls->ca_pem.empty());
  plan.has_cipher_list = std::getenv("GRPC_SSL_CIPHER_SUITES") != nullptr;
}

bool ReadsConfigFromDns(const Route& route, const Arguments& arguments) {
  const bool wants_records =
      FindArgument<int>(arguments, "grpc.service_config_disable_resolution") == 0 ||
      FindArgument<int>(arguments, "grpc.dns_enable_srv_queries").value_or(0) != 0;
  return wants_records && route.addresses.empty() && !route.proxy;
}

// Returns the reason why gRPC must connect by itself, or null if redial can give it sockets.
const char* WhyGrpcDials(const Plan& plan) {
  const Route& route = plan.route;
  if (HandOffIsTurnedOff()) return "REDIAL_HAND_OFF is off";
  if (SystemForbidsHandOff(plan)) return "gRPC cannot be given redial's sockets on this system";
  if (plan.driver.has_socket_hooks) return "the channel has a socket mutator or factory";
  if (route.opaque) return "only gRPC can find or reach this target's addresses";
  if (route.proxy && route.proxy->port == 0) return "the proxy's variable is misspelt";
  if (plan.target.kind == Target::Kind::kUnix) return "a unix socket cannot be connected twice";
  // The addresses of localhost all lead to this machine, so a load-balancing policy has nothing to
  // balance there, and does not require gRPC to connect by itself.
  if (plan.is_load_balanced && !route.localhost) return "the channel has a balancing policy";
  if (plan.reads_config_from_dns)
    return "the channel reads a service config or SRV records from DNS";
  return nullptr;
}

// Decides whether redial connects the sockets and passes them to gRPC (`plan.supplies_sockets`).
// Fails if gRPC must connect by itself while `proxy` or `source_address` applies, because gRPC
// knows nothing of those options and would bypass them.
absl::Status ChooseWhoDials(Plan& plan) {
  const char* const reason = WhyGrpcDials(plan);
  plan.supplies_sockets = reason == nullptr;
  if (plan.supplies_sockets && plan.route.proxy) TakeOverTunnel(plan.route);
  if (plan.supplies_sockets || !HasOwnRoute(plan.settings, plan.target)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(HasOwnProxy(plan.settings) ? "proxy" : "source_address",
                   " cannot be honoured, because ", reason));
}

// Whether later channels with the same settings may share this channel's TCP connection. Sharing
// works through gRPC's global subchannel pool: each channel remains a separate gRPC channel, and
// gRPC gives the same subchannel to all channels that have equal arguments.
bool CanBeShared(const Plan& plan) {
  const Settings& settings = plan.settings;
  const bool wants_own_socket =
      FindArgument<int>(plan.driver.arguments, "grpc.use_local_subchannel_pool").value_or(0) != 0;
  // Sharing requires that gRPC has no name to resolve. gRPC resolves a name separately for each
  // channel, so one channel's look-up could fail while the other channels were connected.
  const bool has_fixed_addresses =
      plan.supplies_sockets ||
      (!plan.route.opaque && !plan.route.proxy && !plan.route.addresses.empty());
  // redial can free a channel that is stuck in another channel's backoff, but only if the channel
  // is stuck at the first address that it tries.
  const bool grpc_tries_several_addresses =
      !plan.supplies_sockets && !plan.is_load_balanced && plan.route.addresses.size() > 1;
  if (grpc_tries_several_addresses && plan.driver.sticks_in_shared_backoff) return false;
  // A channel with `max_attempts` must count its own attempts, so it cannot share a connection.
  return plan.driver.may_share && !wants_own_socket && has_fixed_addresses && settings.reconnect &&
         settings.max_attempts == 0;
}

}  // namespace

bool SystemForbidsHandOff(const Plan& plan) {
  if (plan.driver.hand_off != HandOffSupport::kIpv4Only)
    return plan.driver.hand_off == HandOffSupport::kNone;
  const std::vector<Address>& fixed = plan.route.addresses;
  // Without fixed addresses, the target is a name, which may resolve to IPv6 addresses as well as
  // IPv4 ones.
  if (fixed.empty()) return plan.driver.reaches_ipv6;
  return std::any_of(fixed.begin(), fixed.end(),
                     [](const Address& one) { return one.family() == AF_INET6; });
}

bool HasOwnRoute(const Settings& settings, const Target& target) {
  return (HasOwnProxy(settings) || !IsBlank(settings.source_address)) && !IsOnThisMachine(target);
}

absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(absl::string_view target,
                                                     const Settings& settings, DriverFacts driver) {
  const auto text = [&](const char* name) {
    return FindArgument<std::string>(driver.arguments, name);
  };
  const bool secure =
      driver.credentials ? driver.credentials != Security::kPlaintext : settings.tls.has_value();
  absl::StatusOr<Target> parsed =
      ParseTarget(target, secure ? std::max(driver.syntax, Syntax::kTls) : driver.syntax);
  if (!parsed.ok()) return parsed.status();
  if (absl::Status status = Validate(settings, driver.credentials.has_value()); !status.ok())
    return status;
  absl::StatusOr<ServiceConfig> config =
      ServiceConfig::Parse(text("grpc.service_config").value_or(settings.service_config));
  if (!config.ok()) return config.status();
  absl::StatusOr<Patterns> wait_for = Patterns::Parse("wait_for", settings.wait_for);
  if (!wait_for.ok()) return wait_for.status();

  auto plan = std::make_shared<Plan>();
  plan->target = *std::move(parsed);
  absl::StatusOr<Route> route = ChooseRoute(plan->target, settings, driver);
  if (!route.ok()) return route.status();
  plan->route = *std::move(route);
  plan->health_service = settings.health_service;
  plan->service_config = *std::move(config);
  plan->settings = settings;
  AdoptReconnectBackoff(driver.arguments, plan->settings);
  plan->silence_limit = SilenceLimit(driver.arguments, plan->settings);
  plan->wait_for = *std::move(wait_for);
  plan->wait_for.SetTarget(target, plan->target);

  std::optional<Tls>& tls = plan->settings.tls;
  if (!tls && plan->target.tls && !driver.credentials) tls.emplace();
  if (tls) absl::StripAsciiWhitespace(&tls->server_name);
  plan->security = driver.credentials.value_or(tls ? Security::kTls : Security::kPlaintext);
  if (driver.has_call_credentials && plan->security == Security::kPlaintext) {
    return absl::InvalidArgumentError(
        "call_credentials is set: it needs TLS, or it would be sent in the clear");
  }
  plan->has_client_certificate = tls && !(tls->cert_file.empty() && tls->cert_pem.empty());
  plan->name_override = text("grpc.ssl_target_name_override").value_or(tls ? tls->server_name : "");
  plan->authority = plan->name_override.empty()
                        ? text("grpc.default_authority").value_or(AuthorityAsTyped(*plan))
                        : plan->name_override;
  plan->verified_name = std::string(SplitHostPort(plan->authority).host);
  plan->is_load_balanced = plan->service_config.balances() ||
                           text("grpc.lb_policy_name").value_or("pick_first") != "pick_first";
  plan->reads_config_from_dns = ReadsConfigFromDns(plan->route, driver.arguments);
  plan->driver = std::move(driver);
  AddFactsForHints(*plan);
  if (absl::Status status = ChooseWhoDials(*plan); !status.ok()) return status;
  plan->has_retry_policy = HasRetryPolicy(*plan);
  plan->is_shared = CanBeShared(*plan);
  return plan;
}

}  // namespace redial::internal
