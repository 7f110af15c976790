#ifndef REDIAL_CLI_CHECK_H_
#define REDIAL_CLI_CHECK_H_

#include <vector>

#include <redial/redial.h>

#include "command/results.h"

namespace redial::command {

// Checks several targets at a time, on as many threads as the system will give, up to a limit.
absl::StatusOr<std::vector<Result>> CheckAll(const std::vector<std::string>& targets,
                                             const Options& options);

}  // namespace redial::command

#endif  // REDIAL_CLI_CHECK_H_
