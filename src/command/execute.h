#ifndef REDIAL_COMMAND_EXECUTE_H_
#define REDIAL_COMMAND_EXECUTE_H_

#include <string>
#include <vector>

#include "command/flags.h"
#include "command/results.h"

namespace redial::command {

// Runs the request's command in place of this process, with the environment variable REDIAL_ADDRESS
// set to the addresses that connected. Returns only on failure, with the exit code that a shell
// would use (126 or 127).
int Execute(const Request& request, const std::vector<Result>& results);

}  // namespace redial::command

#endif  // REDIAL_COMMAND_EXECUTE_H_
