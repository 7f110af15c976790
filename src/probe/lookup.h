#ifndef REDIAL_PROBE_LOOKUP_H_
#define REDIAL_PROBE_LOOKUP_H_

#include <functional>
#include <string>

#include "diagnosis/observation.h"
#include "runtime/system.h"

namespace redial::internal {

// Looks a name up through c-ares, as gRPC does, and then through the system's resolver if that
// might know more. Each address family is asked for separately, so that one cannot hold up the
// other: `on_answer` may get what is known so far, before it gets the `last` answer. It runs later,
// and may drop the job. Loop only.
Job StartLookup(const std::string& name, int port,
                std::function<void(const Lookup&, bool last)> on_answer);

// Whether gRPC has been told to use the system's resolver in place of c-ares.
bool GrpcUsesSystemResolver();

}  // namespace redial::internal

#endif  // REDIAL_PROBE_LOOKUP_H_
