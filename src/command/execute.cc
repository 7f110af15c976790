#include "command/execute.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <nlohmann/json.hpp>

#include "command/terminal.h"
#include "diagnosis/print.h"

namespace redial::command {
namespace {

// Prints a warning. With --json it is printed as JSON, so that a program which parses the log's
// lines can parse this line too.
void Warn(const Request& request, const Result& result, const std::string& warning) {
  if (!request.json) return Complain("warning: " + warning);
  WriteError(nlohmann::json{
                 {"level", "warning"}, {"target", result.diagnosis.target}, {"warning", warning}}
                 .dump() +
             "\n");
}

// Returns pointers to `words`, followed by a null pointer, as execvpe() requires.
std::vector<char*> ToPointers(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::transform(words.begin(), words.end(), pointers.begin(),
                 [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

int Execute(const Request& request, const std::vector<Result>& results) {
  std::vector<std::string> addresses;
  for (const Result& result : results) {
    addresses.push_back(result.diagnosis.address);
    for (const std::string& warning : internal::FindDetours(result.diagnosis))
      Warn(request, result, warning);
  }
  // Build a new environment for the command instead of calling setenv(). setenv() can reallocate
  // this process's environment, which would crash any gRPC thread that is reading it.
  constexpr absl::string_view kSetting = "REDIAL_ADDRESS=";
  std::vector<std::string> variables = {absl::StrCat(kSetting, absl::StrJoin(addresses, " "))};
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!absl::StartsWith(*variable, kSetting)) variables.emplace_back(*variable);
  }

  std::vector<std::string> command = request.command;
  execvpe(command[0].c_str(), ToPointers(command).data(), ToPointers(variables).data());
  const int error = errno;
  Complain(absl::StrCat("cannot run ", absl::CHexEscape(command[0]), ": ", std::strerror(error)));
  return error == ENOENT ? 127 : 126;
}

}  // namespace redial::command
