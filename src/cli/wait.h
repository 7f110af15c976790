#ifndef REDIAL_CLI_WAIT_H_
#define REDIAL_CLI_WAIT_H_

#include <vector>

#include <redial/redial.h>

#include "command/results.h"

namespace redial::command {

// Waits for all of the targets or, with `request.any`, for any one of them. Shows a status line if
// standard error is a terminal. SIGINT or SIGTERM ends the wait early. If `request.any` is set and
// a target is ready, only that target's result is returned.
absl::StatusOr<std::vector<Result>> Wait(const Request& request, Options options);

}  // namespace redial::command

#endif  // REDIAL_CLI_WAIT_H_
