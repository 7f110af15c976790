#include "connection/method_timeouts.h"

#include <absl/strings/str_cat.h>
#include <nlohmann/json.hpp>

namespace redial::internal {

MethodTimeouts::MethodTimeouts(const std::string& service_config) {
  using nlohmann::json;
  if (service_config.empty()) return;
  try {
    for (const json& entry : json::parse(service_config).value("methodConfig", json::array())) {
      absl::Duration timeout;
      if (!absl::ParseDuration(entry.value("timeout", ""), &timeout) ||
          timeout <= absl::ZeroDuration()) {
        timeout = absl::InfiniteDuration();
      }
      for (const json& name : entry.value("name", json::array())) {
        const std::string service = name.value("service", "");
        timeouts_[service.empty() ? ""
                                  : absl::StrCat("/", service, "/", name.value("method", ""))] =
            timeout;
      }
    }
  } catch (const json::exception&) {
    return;  // gRPC rejects such a config, and says why
  }
}

absl::Duration MethodTimeouts::For(const std::string& method) const {
  for (const std::string& key : {method, method.substr(0, method.rfind('/') + 1), std::string()}) {
    if (const auto found = timeouts_.find(key); found != timeouts_.end()) return found->second;
  }
  return absl::InfiniteDuration();
}

}  // namespace redial::internal
