#ifndef REDIAL_CLI_WAIT_H_
#define REDIAL_CLI_WAIT_H_

#include <vector>

#include "cli/flags.h"
#include "cli/print.h"

namespace redial::cli {

// Waits for all of the targets at once, with a status line if standard error is a terminal. SIGINT
// or SIGTERM ends the wait early.
absl::StatusOr<std::vector<Result>> Wait(const Request& request);

// The signal that ended the wait, or zero.
int Interruption();

}  // namespace redial::cli

#endif  // REDIAL_CLI_WAIT_H_
