#ifndef REDIAL_SUPERVISOR_WAITS_H_
#define REDIAL_SUPERVISOR_WAITS_H_

#include <vector>

#include <absl/status/statusor.h>

#include "supervisor/published_state.h"

// Blocks the calling thread until connections are ready. The states must outlive the call.
namespace redial::internal {

using States = std::vector<const PublishedState*>;

// A connection counts if it is ready at any moment of the wait or, with `since_open`, has ever
// been.
absl::Status WaitForOne(const PublishedState& state, absl::Duration limit, bool since_open);
absl::Status WaitForAll(const States& states, absl::Duration limit, bool since_open);
absl::StatusOr<size_t> WaitForAny(const States& states, absl::Duration limit);

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_WAITS_H_
