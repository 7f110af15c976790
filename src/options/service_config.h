#ifndef REDIAL_OPTIONS_SERVICE_CONFIG_H_
#define REDIAL_OPTIONS_SERVICE_CONFIG_H_

#include <map>
#include <optional>
#include <string>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

namespace redial::internal {

// What redial has to know of a gRPC service config. Whether it is valid is for gRPC to say.
class ServiceConfig {
 public:
  static constexpr size_t kLongest = size_t{1} << 20;
  static constexpr int kDeepest = 64;

  // Fails only beyond those limits.
  static absl::StatusOr<ServiceConfig> Parse(const std::string& text);

  struct Method {
    // gRPC applies a timeout only once it has the call, so a call that is held applies it itself.
    absl::Duration timeout = absl::InfiniteDuration();
    std::optional<bool> wait_for_ready;
  };

  // `method` is "/service/method".
  Method Find(absl::string_view method) const;
  // Whether it chooses a balancing policy other than a plain pick_first.
  bool balances() const { return balances_; }

 private:
  // By "/service/method", by "/service/", and by "" for the default.
  std::map<std::string, Method, std::less<>> methods_;
  bool balances_ = false;
};

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_SERVICE_CONFIG_H_
