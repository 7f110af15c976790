#ifndef REDIAL_PYTHON_NATIVE_COMMAND_H_
#define REDIAL_PYTHON_NATIVE_COMMAND_H_

#include <string>

#include "command/results.h"
#include "news.h"

// The core's end of `python -m redial`, which runs one command in its process. The other end is
// redial/_command.py.
namespace redial::python {

// Answers each question whose name begins with "command_". Main thread only.
Json AnswerForCommand(const std::string& what, const Json& question);

// Valid once "command_parse" has given targets.
const command::Request& ParsedCommand();

// In the form that "command_finish" takes.
Json ToJson(const command::Result& result);

}  // namespace redial::python

#endif  // REDIAL_PYTHON_NATIVE_COMMAND_H_
