#include "grpc/environment.h"

#include "options/environment.h"

namespace redial {

std::vector<std::string> internal::ApplyEnvironmentTo(Options& options) {
  Settings settings;
  CopySettings(options, settings);
  std::vector<std::string> errors = ApplyEnvironment(settings, options.log);
  CopySettings(settings, options);
  return errors;
}

absl::StatusOr<Options> FromEnvironment(Options options) {
  const std::vector<std::string> errors = internal::ApplyEnvironmentTo(options);
  if (!errors.empty()) return absl::InvalidArgumentError(errors[0]);
  return options;
}

}  // namespace redial
