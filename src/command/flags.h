#ifndef REDIAL_COMMAND_FLAGS_H_
#define REDIAL_COMMAND_FLAGS_H_

#include <string>
#include <variant>
#include <vector>

#include <absl/status/status.h>

#include "options/header.h"
#include "options/settings.h"

// This folder holds the code that the `redial` command and `python -m redial` share, which is
// everything except opening the gRPC channels. The code writes directly to standard output and
// standard error.
namespace redial::command {

// The exit codes.
constexpr int kReady = 0;
constexpr int kNotReady = 1;
constexpr int kBadUsage = 2;

// What the user has asked for, through flags and REDIAL_* environment variables.
struct Request {
  // The command has two modes. This is true for `redial check`, and false for `redial wait`.
  bool check = false;
  // True if the command succeeds when any one target is ready, instead of needing all of them.
  bool any = false;
  std::vector<std::string> targets;
  internal::Settings settings;
  Log log;
  // The headers (--header) to send with each health check call.
  std::vector<internal::Header> headers;
  bool json = false;
  // The value of --print: "target" or "host". Empty if the flag was not given.
  std::string print;
  // The program to execute once the targets are ready, followed by its arguments.
  std::vector<std::string> command;
};

// Parses `words`, the arguments after the name of the `program`. Returns an exit code instead of a
// Request if it has printed the help, the version or an error.
std::variant<Request, int> ParseFlags(const std::string& program, std::vector<std::string> words);

// Prints `status`, the error with which the library refused to start. Option names in its message
// are replaced by the names of the matching flags. Returns the exit code.
int Refuse(const absl::Status& status);

}  // namespace redial::command

#endif  // REDIAL_COMMAND_FLAGS_H_
