#ifndef REDIAL_DIAGNOSIS_EXPLAIN_H_
#define REDIAL_DIAGNOSIS_EXPLAIN_H_

#include "diagnosis/observation.h"
#include "options/plan.h"
#include "redial/diagnosis.h"

namespace redial::internal {

// The pure step from a whole observation to a diagnosis. If an address works, the result has that
// address and no cause.
Diagnosis Explain(const Plan& plan, const Observation& seen);

// The same for a channel that has not connected, so the result always has a cause.
Diagnosis ExplainFailure(const Plan& plan, const Observation& seen);

// The address that `diagnosis.cause` comes from.
std::string FailingAddress(const Diagnosis& diagnosis);

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_EXPLAIN_H_
