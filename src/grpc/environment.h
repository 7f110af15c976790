#ifndef REDIAL_GRPC_ENVIRONMENT_H_
#define REDIAL_GRPC_ENVIRONMENT_H_

#include "options/environment.h"
#include "redial/options.h"

namespace redial::internal {

// Overrides fields of `options` from the REDIAL_* environment variables. Returns any problems found
// in the variables.
EnvironmentFaults ApplyEnvironmentTo(Options& options);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_ENVIRONMENT_H_
