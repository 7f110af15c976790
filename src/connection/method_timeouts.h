#ifndef REDIAL_CONNECTION_METHOD_TIMEOUTS_H_
#define REDIAL_CONNECTION_METHOD_TIMEOUTS_H_

#include <map>
#include <string>

#include <absl/time/time.h>

namespace redial::internal {

// The timeouts in a service config. gRPC applies one only once it has the call, so a call that is
// held has to apply it itself.
class MethodTimeouts {
 public:
  explicit MethodTimeouts(const std::string& service_config);

  // `method` is "/service/method". Infinite if there is none.
  absl::Duration For(const std::string& method) const;

 private:
  // By "/service/method", by "/service/", and by "" for the default.
  std::map<std::string, absl::Duration> timeouts_;
};

}  // namespace redial::internal

#endif  // REDIAL_CONNECTION_METHOD_TIMEOUTS_H_
