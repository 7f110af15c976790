#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <iostream>

#include "cli/check.h"
#include "cli/command.h"
#include "cli/flags.h"
#include "cli/print.h"
#include "cli/terminal.h"
#include "cli/wait.h"
#include "diagnosis/print.h"
#include "route/target.h"

namespace redial::cli {
namespace {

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
                << internal::ToReport(diagnosis, WantsColour(STDOUT_FILENO));
    } else if (address) {
      const std::string& shown =
          request.any && request.print.empty() ? diagnosis.target : diagnosis.address;
      std::cout << (request.print == "host" ? internal::HostOf(shown) : shown) << "\n";
    } else if (request.check && !result.ready) {
      WriteError(internal::ToReport(diagnosis, WantsColour(STDERR_FILENO)));
    }
  }
}

int Run(const Request& request) {
  for (const std::string& target : request.targets) {
    const absl::Status status = ValidateTarget(target);
    // Under TLS, a target needs no port.
    if (!status.ok() &&
        !(request.options.tls && internal::ParseTarget(target, internal::Syntax::kTls).ok()))
      return Refuse(status);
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
    Complain(std::string("cannot write the result: ") + std::strerror(errno));
    return kNotReady;
  }
  if (Interruption() != 0) DieOfInterruption();
  if (!all_ready) return kNotReady;
  if (request.command.empty()) return kReady;
  if (quieted) unsetenv("GRPC_VERBOSITY");
  return Execute(request, *results);
}

}  // namespace
}  // namespace redial::cli

int main(int argc, char** argv) try {
  const auto parsed = redial::cli::ParseFlags(argc, argv);
  const auto* request = std::get_if<redial::cli::Request>(&parsed);
  return request != nullptr ? redial::cli::Run(*request) : std::get<int>(parsed);
} catch (const std::exception& error) {
  redial::cli::Complain(error.what());
  return redial::cli::kNotReady;
}
