#ifndef REDIAL_CLI_FLAGS_H_
#define REDIAL_CLI_FLAGS_H_

#include <string>
#include <variant>
#include <vector>

#include <redial/redial.h>

namespace redial::cli {

constexpr int kReady = 0;
constexpr int kNotReady = 1;
constexpr int kBadUsage = 2;

struct Request {
  bool check = false;  // otherwise wait
  bool any = false;    // one target is enough
  std::vector<std::string> targets;
  Options options;
  bool json = false;
  std::string print;  // "target", "host", or empty if not given
  std::vector<std::string> command;
};

// An exit code means that help, the version or an error has been printed.
std::variant<Request, int> ParseFlags(int argc, char** argv);

// Prints why the library would not start, in terms of flags, and gives the exit code.
int Refuse(const absl::Status& status);

}  // namespace redial::cli

#endif  // REDIAL_CLI_FLAGS_H_
