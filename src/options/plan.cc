#include "options/plan.h"

#include <cstdlib>
#include <typeinfo>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "options/arguments.h"
#include "options/pem.h"
#include "options/validate.h"
#include "target/text.h"

namespace redial::internal {
namespace {

Route ChooseRoute(const Target& target, const Options& options) {
  const grpc::ChannelArguments& arguments = options.channel_arguments;
  RouteRules rules;
  rules.fallback = options.fallback;
  rules.use_proxy =
      options.use_proxy && FindInt(arguments, GRPC_ARG_ENABLE_HTTP_PROXY).value_or(1) != 0;
  rules.settings = [&](const char* name) -> std::optional<std::string> {
    if (absl::string_view(name) == GRPC_ARG_HTTP_PROXY) return FindString(arguments, name);
    if (const char* value = std::getenv(name)) return value;
    return std::nullopt;
  };
  rules.localhost = LocalhostAddresses();
  Route route = MakeRoute(target, rules);
  // These can send gRPC's sockets where ours would not go.
  route.opaque = route.opaque || Has(arguments, GRPC_ARG_SOCKET_MUTATOR) ||
                 Has(arguments, GRPC_ARG_SOCKET_FACTORY);
  return route;
}

absl::Status ChooseCredentials(Plan& plan) {
  Options& options = plan.options;
  plan.credentials = grpc::InsecureChannelCredentials();
  if (options.credentials) {
    const grpc::ChannelCredentials& insecure = *plan.credentials;
    const grpc::ChannelCredentials& given = *options.credentials;
    if (typeid(given) != typeid(insecure)) plan.security = Security::kOpaque;
    plan.credentials = options.credentials;
  } else if (options.tls || plan.target.tls) {
    if (!options.tls) options.tls.emplace();
    absl::StatusOr<grpc::SslCredentialsOptions> pems = ReadPemFiles(*options.tls);
    if (!pems.ok()) return pems.status();
    plan.security = Security::kTls;
    plan.pems = *std::move(pems);
    plan.credentials = grpc::SslCredentials(plan.pems);
  }
  return absl::OkStatus();
}

}  // namespace

std::string Plan::Scrub(absl::string_view text) const {
  std::vector<std::string> secrets = target.secrets;
  if (route.proxy) {
    const std::string& user_info = route.proxy->user_info;
    secrets.push_back(absl::Base64Escape(user_info));
    secrets.push_back(user_info.substr(user_info.find(':') + 1));
  }
  std::vector<std::pair<std::string, std::string>> replacements;
  for (const std::string& secret : secrets) {
    replacements.emplace_back(secret, "***");
    replacements.emplace_back(PercentEncode(secret), "***");
  }
  return Printable(absl::StrReplaceAll(text, replacements), 400);
}

absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(absl::string_view target,
                                                     const Options& options) {
  absl::StatusOr<Target> parsed = ParseTarget(target);
  if (!parsed.ok()) return parsed.status();
  if (absl::Status status = Validate(options); !status.ok()) return status;
  auto plan = std::make_shared<Plan>();
  plan->target = *std::move(parsed);
  plan->route = ChooseRoute(plan->target, options);
  plan->options = options;
  plan->options.log = {};
  plan->options.on_event = nullptr;
  if (auto& tls = plan->options.tls) absl::StripAsciiWhitespace(&tls->server_name);
  if (absl::Status status = ChooseCredentials(*plan); !status.ok()) return status;
  plan->verified_name = std::string(SplitHostPort(VerifiedAuthority(*plan)).host);
  return plan;
}

}  // namespace redial::internal
