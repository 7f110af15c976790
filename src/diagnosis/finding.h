#ifndef REDIAL_DIAGNOSIS_FINDING_H_
#define REDIAL_DIAGNOSIS_FINDING_H_

#include <optional>
#include <string>

#include "diagnosis/observation.h"
#include "options/plan.h"
#include "redial/diagnosis.h"

// The pure step from what was seen at one address to its cause and remedy.
namespace redial::internal {

struct Finding {
  Cause cause;
  std::string step;    // the one that failed
  std::string detail;  // what happened
  std::string hint;    // what to do
};

// `where` names the server. Unset if the address works.
std::optional<Finding> Judge(const Plan& plan, const AddressObservation& seen,
                             const std::string& where);

// For a look-up that gave no address.
Finding JudgeLookup(const Plan& plan, const Lookup& lookup);

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_FINDING_H_
