#ifndef REDIAL_PYTHON_NATIVE_COMMAND_H_
#define REDIAL_PYTHON_NATIVE_COMMAND_H_

#include <string>

#include "command/results.h"
#include "diagnosis/json.h"

// The C++ side of `python -m redial`. A process runs only one such command. The Python side is
// redial/_command.py.
namespace redial::python {

using internal::Json;

// Answers each request from Python whose name, `what`, begins with "command_". Main thread only.
Json AnswerForCommand(const std::string& what, const Json& question);

// Returns the parsed command line. Valid only after "command_parse" has returned targets.
const command::Request& ParsedCommand();

// Converts one target's result to JSON. Python collects these results, and passes them back to
// AnswerForCommand() in the request named "command_finish", which ends the command.
Json ToJson(const command::Result& result);

}  // namespace redial::python

#endif  // REDIAL_PYTHON_NATIVE_COMMAND_H_
