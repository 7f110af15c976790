#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <future>
#include <iostream>

#include <absl/strings/escaping.h>

#include "cli/flags.h"
#include "cli/print.h"
#include "cli/wait.h"

namespace redial::cli {
namespace {

absl::StatusOr<std::vector<Result>> CheckAll(const Request& request) {
  std::vector<std::future<absl::StatusOr<Diagnosis>>> checks;
  checks.reserve(request.targets.size());
  for (const std::string& target : request.targets) {
    checks.push_back(std::async(std::launch::async, Check, target, std::cref(request.options)));
  }
  std::vector<Result> results;
  for (auto& check : checks) {
    const absl::StatusOr<Diagnosis> diagnosis = check.get();
    if (!diagnosis.ok()) return diagnosis.status();
    results.push_back({!diagnosis->cause, *diagnosis, std::nullopt});
  }
  return results;
}

void Print(const Request& request, const std::vector<Result>& results, bool all_ready) {
  const bool report = request.check && request.print.empty();
  // Unless a result is asked for, standard output belongs to the command.
  const bool address = all_ready && (request.command.empty() || !request.print.empty());
  for (const Result& result : results) {
    const Diagnosis& diagnosis = result.diagnosis;
    if (request.json) {
      std::cout << ToJson(result) << "\n";
    } else if (report) {
      std::cout << (&result == results.data() ? "" : "\n")
                << ToReport(diagnosis, WantsColour(STDOUT_FILENO));
    } else if (address) {
      std::cout << (request.print == "host" ? HostOf(diagnosis.address) : diagnosis.address)
                << "\n";
    } else if (request.check && !result.ready) {
      std::cerr << ToReport(diagnosis, WantsColour(STDERR_FILENO));
    }
  }
}

// Returns only on failure, with the code that a shell would give.
int Execute(std::vector<std::string> command) {
  std::vector<char*> arguments(command.size() + 1);
  std::transform(command.begin(), command.end(), arguments.begin(),
                 [](std::string& word) { return word.data(); });
  execvp(arguments[0], arguments.data());
  const int error = errno;
  std::cerr << "redial: cannot run " << absl::CHexEscape(command[0]) << ": " << std::strerror(error)
            << "\n";
  return error == ENOENT ? 127 : 126;
}

int Run(const Request& request) {
  for (const std::string& target : request.targets) {
    if (const absl::Status status = ValidateTarget(target); !status.ok()) return Refuse(status);
  }
  // gRPC's own log would say, less clearly, what the diagnosis does.
  const bool quieted = std::getenv("GRPC_VERBOSITY") == nullptr;
  if (quieted) setenv("GRPC_VERBOSITY", "NONE", 1);

  const auto results = request.check ? CheckAll(request) : Wait(request);
  if (!results.ok()) return Refuse(results.status());
  const bool all_ready = std::all_of(results->begin(), results->end(),
                                     [](const Result& result) { return result.ready; });
  Print(request, *results, all_ready);
  if (!std::cout.flush()) {
    std::cerr << "redial: cannot write the result: " << std::strerror(errno) << "\n";
    return kNotReady;
  }
  if (const int number = Interruption()) {
    // Dying of the signal is what tells a shell to stop its script too.
    std::signal(number, SIG_DFL);
    std::raise(number);
    return 128 + number;
  }
  if (!all_ready) return kNotReady;
  if (request.command.empty()) return kReady;
  if (quieted) unsetenv("GRPC_VERBOSITY");
  return Execute(request.command);
}

}  // namespace
}  // namespace redial::cli

int main(int argc, char** argv) try {
  const auto parsed = redial::cli::ParseFlags(argc, argv);
  const auto* request = std::get_if<redial::cli::Request>(&parsed);
  return request != nullptr ? redial::cli::Run(*request) : std::get<int>(parsed);
} catch (const std::exception& error) {
  std::cerr << "redial: " << error.what() << "\n";
  return redial::cli::kNotReady;
}
