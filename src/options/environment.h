#ifndef REDIAL_OPTIONS_ENVIRONMENT_H_
#define REDIAL_OPTIONS_ENVIRONMENT_H_

#include <string>
#include <vector>

#include "options/settings.h"

namespace redial::internal {

// A message for each variable that was skipped.
struct EnvironmentFaults {
  std::vector<std::string> bad;
  std::vector<std::string> unknown;

  std::vector<std::string> AsWarnings() const;
};

// Lays the REDIAL_* variables over `settings` and `log`.
EnvironmentFaults ApplyEnvironment(Settings& settings, Log& log);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_ENVIRONMENT_H_
