#ifndef REDIAL_CLI_WAIT_H_
#define REDIAL_CLI_WAIT_H_

#include <vector>

#include <redial/redial.h>

#include "command/results.h"

namespace redial::command {

// Waits for all of the targets at once, or for any one of them, with a status line if standard
// error is a terminal. SIGINT or SIGTERM ends the wait early. If any one will do and one is ready,
// the result holds that alone.
absl::StatusOr<std::vector<Result>> Wait(const Request& request, Options options);

}  // namespace redial::command

#endif  // REDIAL_CLI_WAIT_H_
