#ifndef REDIAL_OPTIONS_VALIDATE_H_
#define REDIAL_OPTIONS_VALIDATE_H_

#include <absl/status/status.h>

#include "options/settings.h"

namespace redial::internal {

// If a setting is invalid, these functions return an InvalidArgument error that names the field and
// its value.
absl::Status Validate(const Settings& settings, bool has_credentials);
absl::Status ValidateRetry(const Backoff& backoff, int max_attempts, absl::Duration timeout);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_VALIDATE_H_
