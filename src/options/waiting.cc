#include "options/waiting.h"

#include <absl/strings/str_cat.h>

#include "route/text.h"

namespace redial::internal {
namespace {

// Whether gRPC's resolver may supply a service config, from DNS or xDS. redial never sees such a
// config.
bool ResolverMayGiveConfig(const Plan& plan) {
  const bool reads_dns_config =
      FindArgument<int>(plan.driver.arguments, "grpc.service_config_disable_resolution") == 0;
  return reads_dns_config || (plan.target.kind == Target::Kind::kOther && plan.target.host.empty());
}

bool RetriesAreOn(const Plan& plan) {
  return FindArgument<int>(plan.driver.arguments, "grpc.enable_retries") != 0;
}

}  // namespace

MethodRule RuleFor(const Plan& plan, absl::string_view method) {
  const ServiceConfig::Method config = plan.service_config.Find(method);
  MethodRule rule;
  rule.timeout = config.timeout;
  rule.may_retry = plan.has_retry_policy && (config.retries || ResolverMayGiveConfig(plan));
  if (config.wait_for_ready) {
    rule.patience = *config.wait_for_ready ? Patience::kDeadline : Patience::kOneAttempt;
  } else if (!plan.settings.calls_wait) {
    rule.patience = Patience::kOneAttempt;
  } else if (const std::optional<bool> waits = plan.wait_for.Includes(method)) {
    rule.patience = *waits ? Patience::kBudget : Patience::kOneAttempt;
  } else if (plan.wait_for.has_positive() || !plan.driver.calls_wait_by_default) {
    rule.patience = Patience::kOneAttempt;
    rule.fails_fast_by_default = !plan.driver.calls_wait_by_default;
  }
  return rule;
}

bool HasRetryPolicy(const Plan& plan) {
  return RetriesAreOn(plan) && (plan.service_config.retries() || ResolverMayGiveConfig(plan));
}

std::string HeldCallWarning(const Plan& plan, absl::string_view method) {
  const std::string name = Printable(method);
  return absl::StrCat("A call to ", name, " has waited ",
                      absl::ToInt64Seconds(kWarnOfHeldCallAfter), " s for ", plan.target.text,
                      ". To have such calls fail at once instead, add the pattern '!*", name,
                      "' to ", plan.vocabulary.wait_for, ".");
}

std::string HowToMakeCallsWait(const Plan& plan) {
  return absl::StrCat("To have calls wait for this server, add the pattern '", plan.target.text,
                      "' to ", plan.vocabulary.wait_for, ".");
}

}  // namespace redial::internal
