#include "options/service_config.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

namespace redial::internal {
namespace {

using nlohmann::json;

// Returns object[key], or JSON null if the key is absent or `object` is not an object. gRPC also
// treats null and absent alike.
const json& Field(const json& object, const char* key) {
  static const auto* const kAbsent = new json;
  return object.contains(key) ? object[key] : *kAbsent;
}

std::string Text(const json& value) { return value.is_string() ? value.get<std::string>() : ""; }

bool Balances(const json& config) {
  const json& policies = Field(config, "loadBalancingConfig");
  if (policies.is_array() && !policies.empty())
    return Field(policies[0], "pick_first") != json::object();
  const std::string policy = Text(Field(config, "loadBalancingPolicy"));
  return !policy.empty() && !absl::EqualsIgnoreCase(policy, "pick_first");
}

// Whether the JSON `text` is nested deeper than kDeepest. It counts the brackets outside strings,
// so that such text is rejected without being parsed.
bool IsTooDeep(const std::string& text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size() && depth <= ServiceConfig::kDeepest; ++i) {
    const char c = text[i];
    if (c == '\\') ++i;
    if (c == '"') quoted = !quoted;
    if (!quoted && (c == '[' || c == '{')) ++depth;
    if (!quoted && (c == ']' || c == '}')) --depth;
  }
  return depth > ServiceConfig::kDeepest;
}

}  // namespace

absl::StatusOr<ServiceConfig> ServiceConfig::Parse(const std::string& text) {
  ServiceConfig result;
  if (text.empty()) return result;
  if (text.size() > kLongest)
    return absl::InvalidArgumentError("service_config is over 1 MiB long");
  if (IsTooDeep(text)) {
    return absl::InvalidArgumentError(
        absl::StrCat("service_config is nested over ", kDeepest, " levels deep"));
  }
  const json config = json::parse(text, nullptr, /*allow_exceptions=*/false);
  result.balances_ = Balances(config);
  for (const json& entry : Field(config, "methodConfig")) {
    Method settings;
    if (absl::Duration timeout; absl::ParseDuration(Text(Field(entry, "timeout")), &timeout) &&
                                timeout > absl::ZeroDuration()) {
      settings.timeout = timeout;
    }
    if (const json& waits = Field(entry, "waitForReady"); waits.is_boolean())
      settings.wait_for_ready = waits.get<bool>();
    settings.retries = Field(entry, "retryPolicy").is_object();
    result.retries_ = result.retries_ || settings.retries;
    for (const json& name : Field(entry, "name")) {
      const std::string service = Text(Field(name, "service"));
      const std::string method = Text(Field(name, "method"));
      result.methods_[service.empty() ? "" : absl::StrCat("/", service, "/", method)] = settings;
    }
  }
  return result;
}

ServiceConfig::Method ServiceConfig::Find(absl::string_view method) const {
  if (methods_.empty()) return {};
  for (const absl::string_view key :
       {method, method.substr(0, method.rfind('/') + 1), absl::string_view()}) {
    if (const auto found = methods_.find(key); found != methods_.end()) return found->second;
  }
  return {};
}

}  // namespace redial::internal
