#ifndef REDIAL_CLI_SUBCOMMANDS_H_
#define REDIAL_CLI_SUBCOMMANDS_H_

#include <functional>
#include <vector>

#include <redial/redial.h>

#include "command/results.h"
#include "options/header.h"

// The parts of the `redial` command that open channels.
namespace redial::command {

// Runs Check() on each of `targets`, several at a time, and returns the results in the same order.
// It uses as many threads as the system allows, up to a fixed limit.
absl::StatusOr<std::vector<Result>> CheckAll(const std::vector<std::string>& targets,
                                             const Options& options);

// Waits for all of the targets or, with `request.any`, for any one of them. Shows a status line if
// standard error is a terminal. SIGINT or SIGTERM ends the wait early. If `request.any` is set and
// a target is ready, only that target's result is returned.
absl::StatusOr<std::vector<Result>> Wait(const Request& request, Options options);

// Returns interceptors that add `headers` to each call, and hide the headers' values, which may be
// secrets, in the status message that comes back.
std::function<InterceptorFactories()> AddHeaders(std::vector<internal::Header> headers);

}  // namespace redial::command

#endif  // REDIAL_CLI_SUBCOMMANDS_H_
