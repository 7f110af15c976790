#include "options/plan.h"

#include <cstdlib>
#include <typeinfo>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "options/given_arguments.h"
#include "options/validate.h"
#include "runtime/process.h"

namespace redial::internal {
namespace {

Route ChooseRoute(const Target& target, const Options& options) {
  const grpc::ChannelArguments& arguments = options.channel_arguments;
  RouteRules rules;
  rules.fallback = options.fallback;
  rules.use_proxy =
      options.use_proxy && FindInt(arguments, GRPC_ARG_ENABLE_HTTP_PROXY).value_or(1) != 0;
  rules.proxy.grpc_release = GrpcRelease();
  rules.proxy.settings = [&](const char* name) -> std::optional<std::string> {
    if (absl::StartsWith(name, "grpc.")) return FindString(arguments, name);
    if (const char* value = std::getenv(name)) return value;
    return std::nullopt;
  };
  rules.localhost = LocalhostAddresses();
  Route route = MakeRoute(target, rules);
  // These can send gRPC's sockets where ours would not go.
  for (const char* key : {GRPC_ARG_SOCKET_MUTATOR, GRPC_ARG_SOCKET_FACTORY}) {
    route.opaque = route.opaque || Find(arguments, key, GRPC_ARG_POINTER) != nullptr;
  }
  return route;
}

bool IsPlaintext(const grpc::ChannelCredentials& given) {
  const std::shared_ptr<grpc::ChannelCredentials> plaintext = grpc::InsecureChannelCredentials();
  const grpc::ChannelCredentials& model = *plaintext;
  return typeid(given) == typeid(model);
}

Security ChooseSecurity(const Options& options) {
  if (!options.credentials) return options.tls ? Security::kTls : Security::kPlaintext;
  return IsPlaintext(*options.credentials) ? Security::kPlaintext : Security::kOpaque;
}

// A front may route by it, so it has a port only if a plain channel's would.
std::string AuthorityAsTyped(const Plan& plan) {
  const std::string& authority = plan.route.authority;
  return plan.target.port_typed ? authority : authority.substr(0, authority.rfind(':'));
}

// Steering hands gRPC a bare IP address at a time, for one port.
bool IsSteerable(const Plan& plan) {
  const grpc::ChannelArguments& arguments = plan.options.channel_arguments;
  const bool reads_other_records =
      plan.route.addresses.empty() &&
      (FindInt(arguments, GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION) == 0 ||
       FindInt(arguments, GRPC_ARG_DNS_ENABLE_SRV_QUERIES).value_or(0) != 0);
  const auto fits = [&](const Address& address) {
    return address.family() != AF_UNIX && address.port() == plan.target.port && !address.has_zone();
  };
  // A policy has nothing to balance between the spellings of localhost.
  return plan.route.can_knock() && !reads_other_records &&
         (!plan.balanced || plan.route.localhost) &&
         std::all_of(plan.route.addresses.begin(), plan.route.addresses.end(), fits);
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(absl::string_view target,
                                                     const Options& options, int default_port) {
  absl::StatusOr<Target> parsed = ParseTarget(
      target, ChooseSecurity(options) == Security::kPlaintext ? default_port : kTlsPort);
  if (!parsed.ok()) return parsed.status();
  if (absl::Status status = Validate(options); !status.ok()) return status;
  const grpc::ChannelArguments& arguments = options.channel_arguments;
  absl::StatusOr<ServiceConfig> config = ServiceConfig::Parse(
      FindString(arguments, GRPC_ARG_SERVICE_CONFIG).value_or(options.service_config));
  if (!config.ok()) return config.status();

  auto plan = std::make_shared<Plan>();
  plan->target = *std::move(parsed);
  plan->route = ChooseRoute(plan->target, options);
  plan->health_service = options.health_service;
  plan->service_config = *std::move(config);
  plan->options = options;
  plan->options.log = {};
  plan->options.on_event = nullptr;
  plan->options.on_connect = nullptr;

  std::optional<Tls>& tls = plan->options.tls;
  if (!tls && plan->target.tls && !options.credentials) tls.emplace();
  if (tls) absl::StripAsciiWhitespace(&tls->server_name);
  plan->security = ChooseSecurity(plan->options);
  if (options.call_credentials && plan->security == Security::kPlaintext) {
    return absl::InvalidArgumentError(
        "call_credentials is set: it needs TLS, or it would be sent in the clear");
  }
  plan->has_client_certificate = tls && !(tls->cert_file.empty() && tls->cert_pem.empty());
  plan->name_override = FindString(arguments, GRPC_SSL_TARGET_NAME_OVERRIDE_ARG)
                            .value_or(tls ? tls->server_name : "");
  plan->authority =
      plan->name_override.empty()
          ? FindString(arguments, GRPC_ARG_DEFAULT_AUTHORITY).value_or(AuthorityAsTyped(*plan))
          : plan->name_override;
  plan->verified_name = std::string(SplitHostPort(plan->authority).host);
  plan->balanced =
      plan->service_config.balances() ||
      FindString(arguments, GRPC_ARG_LB_POLICY_NAME).value_or("pick_first") != "pick_first";
  plan->steerable = IsSteerable(*plan);
  return plan;
}

}  // namespace redial::internal
