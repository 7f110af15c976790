#ifndef REDIAL_GRPC_ENVIRONMENT_H_
#define REDIAL_GRPC_ENVIRONMENT_H_

#include "options/environment.h"
#include "redial/options.h"

namespace redial::internal {

// Lays the REDIAL_* variables over `options`.
EnvironmentFaults ApplyEnvironmentTo(Options& options);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_ENVIRONMENT_H_
