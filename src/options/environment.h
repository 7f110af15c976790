#ifndef REDIAL_OPTIONS_ENVIRONMENT_H_
#define REDIAL_OPTIONS_ENVIRONMENT_H_

#include <string>
#include <vector>

#include "options/settings.h"

namespace redial::internal {

// Lays the REDIAL_* variables over `settings` and `log`. Skips each bad one, and gives a message
// for it.
std::vector<std::string> ApplyEnvironment(Settings& settings, Log& log);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_ENVIRONMENT_H_
