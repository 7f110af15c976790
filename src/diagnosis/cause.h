#ifndef REDIAL_DIAGNOSIS_CAUSE_H_
#define REDIAL_DIAGNOSIS_CAUSE_H_

#include <optional>
#include <string_view>

#include "redial/diagnosis.h"

namespace redial::internal {

std::optional<Cause> CauseNamed(std::string_view name);
std::optional<StopReason> StopReasonNamed(std::string_view name);

// Returns a rank that is higher for a cause that arises later in connecting. When addresses fail
// for different causes, the one with the highest rank is reported.
int Rank(Cause cause);

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_CAUSE_H_
