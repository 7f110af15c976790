#ifndef REDIAL_CLI_CHECK_H_
#define REDIAL_CLI_CHECK_H_

#include <vector>

#include "cli/flags.h"
#include "cli/print.h"

namespace redial::cli {

// Checks several targets at a time, on as many threads as the system will give, up to a limit.
absl::StatusOr<std::vector<Result>> CheckAll(const Request& request);

}  // namespace redial::cli

#endif  // REDIAL_CLI_CHECK_H_
