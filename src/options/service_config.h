#ifndef REDIAL_OPTIONS_SERVICE_CONFIG_H_
#define REDIAL_OPTIONS_SERVICE_CONFIG_H_

#include <map>
#include <optional>
#include <string>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

namespace redial::internal {

// The parts of a gRPC service config that redial needs. Validating the config is left to gRPC.
class ServiceConfig {
 public:
  static constexpr size_t kLongest = size_t{1} << 20;
  static constexpr int kDeepest = 64;

  // Fails only if `text` is longer than kLongest or nested deeper than kDeepest.
  static absl::StatusOr<ServiceConfig> Parse(const std::string& text);

  struct Method {
    absl::Duration timeout = absl::InfiniteDuration();
    std::optional<bool> wait_for_ready;
    bool retries = false;  // true if the method's config has a retryPolicy
  };

  // `method` is "/service/method".
  Method Find(absl::string_view method) const;
  // Whether the config chooses a load-balancing policy other than a plain pick_first.
  bool balances() const { return balances_; }
  // Whether any method has a retryPolicy.
  bool retries() const { return retries_; }

 private:
  // The key is "/service/method" for one method, "/service/" for all methods of a service, or ""
  // for the default.
  std::map<std::string, Method, std::less<>> methods_;
  bool balances_ = false;
  bool retries_ = false;
};

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_SERVICE_CONFIG_H_
