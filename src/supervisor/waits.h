#ifndef REDIAL_SUPERVISOR_WAITS_H_
#define REDIAL_SUPERVISOR_WAITS_H_

#include <vector>

#include <absl/status/statusor.h>

#include "supervisor/published_state.h"

// Blocks the calling thread until connections are ready. The states must outlive the call.
namespace redial::internal {

using States = std::vector<const PublishedState*>;

// These two wait up to `limit` for the connection, or for every connection. A connection counts as
// ready if it is ready at any moment of the wait or, if `since_open` is true, has been ready at any
// time since it was opened.
absl::Status WaitForOne(const PublishedState& state, absl::Duration limit, bool since_open);
absl::Status WaitForAll(const States& states, absl::Duration limit, bool since_open);
// Returns the index of a connection that is ready, preferring the earliest in `states`.
absl::StatusOr<size_t> WaitForAny(const States& states, absl::Duration limit);

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_WAITS_H_
