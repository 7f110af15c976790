#ifndef REDIAL_CLI_CHECK_H_
#define REDIAL_CLI_CHECK_H_

#include <vector>

#include <redial/redial.h>

#include "command/results.h"

namespace redial::command {

// Runs Check() on each of `targets`, several at a time, and returns the results in the same order.
// It uses as many threads as the system allows, up to a fixed limit.
absl::StatusOr<std::vector<Result>> CheckAll(const std::vector<std::string>& targets,
                                             const Options& options);

}  // namespace redial::command

#endif  // REDIAL_CLI_CHECK_H_
