#ifndef REDIAL_PROBE_LOCAL_FACTS_H_
#define REDIAL_PROBE_LOCAL_FACTS_H_

#include "diagnosis/observation.h"

namespace redial::internal {

// Gathers the facts about this machine that may help to explain the failures in `seen`. Use only on
// the event-loop thread.
LocalFacts ReadLocalFacts(const Observation& seen);

}  // namespace redial::internal

#endif  // REDIAL_PROBE_LOCAL_FACTS_H_
