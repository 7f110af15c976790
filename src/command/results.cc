#include "command/results.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <iostream>

#include <absl/strings/str_cat.h>

#include "command/execute.h"
#include "command/terminal.h"
#include "diagnosis/print.h"

namespace redial::command {
namespace {

bool has_quietened_grpc = false;

std::string ToJsonLine(const Result& result) {
  internal::Json json = internal::ToJson(result.diagnosis);
  json["grpc"] = result.recipe;
  return internal::Dump(json);
}

// Reports a wait that was cut short, as by a signal. A wait that ended by itself has already been
// logged.
void ComplainOfStop(const Diagnosis& why) {
  Complain("stopped waiting for " + why.target +
           (why.cause ? absl::StrCat(": ", std::string(Name(*why.cause)), ": ", why.hint) : ""));
}

void Print(const Request& request, const std::vector<Result>& results, bool all_ready) {
  const bool prints_report = request.check && request.print.empty();
  // If a command is to be run, standard output is left to it, unless --print was given.
  const bool prints_address = all_ready && (request.command.empty() || !request.print.empty());
  for (const Result& result : results) {
    const Diagnosis& diagnosis = result.diagnosis;
    if (request.json) {
      std::cout << ToJsonLine(result) << "\n";
    } else if (prints_report) {
      std::cout << (&result == results.data() ? "" : "\n")
                << internal::ToReport(diagnosis, WantsColour(STDOUT_FILENO));
    } else if (prints_address) {
      const std::string& shown =
          request.any && request.print.empty() ? diagnosis.target : diagnosis.address;
      std::cout << (request.print == "host" ? internal::HostOf(shown) : shown) << "\n";
    } else if (request.check && !result.ready) {
      WriteError(internal::ToReport(diagnosis, WantsColour(STDERR_FILENO)));
    } else if (diagnosis.stopped == StopReason::kClosed) {
      ComplainOfStop(diagnosis);
    }
  }
}

}  // namespace

Result ResultOfArrival(const Event& arrival, internal::Json recipe) {
  Diagnosis ready;
  ready.target = arrival.target;
  ready.address = arrival.address;
  ready.addresses = {{arrival.address, std::nullopt, "works", {}}};
  ready.warning = arrival.warning;
  ready.attempts = arrival.attempt;
  ready.elapsed = arrival.elapsed;
  return {true, std::move(ready), std::move(recipe)};
}

Result ResultOfAbsence(Diagnosis why) {
  why.address.clear();
  if (!why.stopped) why.stopped = StopReason::kClosed;
  return {false, std::move(why), nullptr};
}

void QuietenGrpc() {
  has_quietened_grpc = std::getenv("GRPC_VERBOSITY") == nullptr;
  if (has_quietened_grpc) setenv("GRPC_VERBOSITY", "NONE", 1);
}

int Finish(const Request& request, const std::vector<Result>& results) {
  const bool all_ready = std::all_of(results.begin(), results.end(),
                                     [](const Result& result) { return result.ready; });
  Print(request, results, all_ready);
  if (!std::cout.flush()) {
    Complain(std::string("cannot write the result: ") + std::strerror(errno));
    return kNotReady;
  }
  if (Interruption() != 0) DieOfInterruption();
  if (!all_ready) return kNotReady;
  if (request.command.empty()) return kReady;
  if (has_quietened_grpc) unsetenv("GRPC_VERBOSITY");
  return Execute(request, results);
}

}  // namespace redial::command
