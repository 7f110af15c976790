#ifndef REDIAL_OPTIONS_WARNINGS_H_
#define REDIAL_OPTIONS_WARNINGS_H_

#include <string>
#include <vector>

#include "options/plan.h"

// Functions that find settings which would silently do nothing. Each returns one warning, of a
// sentence or two, for each such setting.
namespace redial::internal {

std::vector<std::string> FindUselessArguments(const Plan& plan);

// Returns a warning for each feature that this system prevents redial from providing for `plan`.
// Features that the user has turned off are not reported.
std::vector<std::string> FindLostAbilities(const Plan& plan);

// Returns all the warnings to log when a channel is opened: those of FindLostAbilities(), and then
// those of FindUselessArguments().
std::vector<std::string> FindWarnings(const Plan& plan);

// Warns of the environment variables that begin with REDIAL_ and are not in `known`.
std::vector<std::string> FindUnknownVariables(const std::vector<std::string>& known);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_WARNINGS_H_
