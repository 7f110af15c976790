#ifndef REDIAL_CLI_COMMAND_H_
#define REDIAL_CLI_COMMAND_H_

#include <string>
#include <vector>

#include "cli/flags.h"
#include "cli/print.h"

namespace redial::cli {

// Runs the request's command in place of this process, with the working addresses in
// REDIAL_ADDRESS. Returns only on failure, with the code that a shell would give.
int Execute(const Request& request, const std::vector<Result>& results);

}  // namespace redial::cli

#endif  // REDIAL_CLI_COMMAND_H_
