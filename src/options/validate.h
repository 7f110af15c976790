#ifndef REDIAL_OPTIONS_VALIDATE_H_
#define REDIAL_OPTIONS_VALIDATE_H_

#include <absl/status/status.h>

namespace redial {
struct Options;
struct RetryPolicy;
}  // namespace redial

namespace redial::internal {

// Each fails with InvalidArgument that names the field and its value.
absl::Status Validate(const Options& options);
absl::Status Validate(const RetryPolicy& policy);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_VALIDATE_H_
