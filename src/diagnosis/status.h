#ifndef REDIAL_DIAGNOSIS_STATUS_H_
#define REDIAL_DIAGNOSIS_STATUS_H_

#include <string>
#include <vector>

#include <absl/status/status.h>

#include "redial/diagnosis.h"

namespace redial::internal {

// Returns "TARGET: CAUSE: HINT", and also why redial stopped waiting for a connection, if it has.
std::string Summarize(const Diagnosis& diagnosis);

// Returns the status for a failed wait for a connection. GetDiagnosis reads the diagnosis back from
// it.
absl::Status ToStatus(const Diagnosis& diagnosis);
// Like the above, for a wait on several `targets`, of which `missing` failed. GetDiagnoses reads
// the diagnoses back from the status.
absl::Status ToStatus(const std::vector<Diagnosis>& missing, size_t targets, absl::StatusCode code);

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_STATUS_H_
