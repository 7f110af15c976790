#ifndef REDIAL_GRPC_ENVIRONMENT_H_
#define REDIAL_GRPC_ENVIRONMENT_H_

#include <string>
#include <vector>

#include "redial/options.h"

namespace redial::internal {

// Lays the REDIAL_* variables over `options`. Skips each bad one, and gives a message for it.
std::vector<std::string> ApplyEnvironmentTo(Options& options);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_ENVIRONMENT_H_
