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
  bool check = false;  // otherwise wait
  bool any = false;    // one target is enough
  std::vector<std::string> targets;
  internal::Settings settings;
  Log log;
  std::vector<internal::Header> headers;  // for the health check
  bool json = false;
  std::string print;                 // "target", "host", or empty if not given
  std::vector<std::string> command;  // to run once the targets are ready
};

// Parses `words`, the arguments after the name of the `program`. Returns an exit code instead of a
// Request if it has printed the help, the version or an error.
std::variant<Request, int> ParseFlags(const std::string& program, std::vector<std::string> words);

// Prints `status`, an error with which the library refused to start, with the names of options
// replaced by those of the matching flags. Returns the exit code.
int Refuse(const absl::Status& status);

}  // namespace redial::command

#endif  // REDIAL_COMMAND_FLAGS_H_
