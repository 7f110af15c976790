#include "grpc/environment.h"

#include "log/event_log.h"
#include "runtime/process.h"

namespace redial {

internal::EnvironmentFaults internal::ApplyEnvironmentTo(Options& options) {
  Settings settings;
  CopySettings(options, settings);
  EnvironmentFaults faults = ApplyEnvironment(settings, options.log);
  CopySettings(settings, options);
  return faults;
}

absl::StatusOr<Options> FromEnvironment(Options options) {
  const internal::EnvironmentFaults faults = internal::ApplyEnvironmentTo(options);
  if (!faults.bad.empty()) return absl::InvalidArgumentError(faults.bad[0]);
  for (const std::string& warning : faults.AsWarnings()) {
    if (internal::StartRuntime().ok()) internal::WarnOnce(options.log, warning);
  }
  return options;
}

}  // namespace redial
