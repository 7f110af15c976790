#ifndef REDIAL_COMMAND_RESULTS_H_
#define REDIAL_COMMAND_RESULTS_H_

#include <vector>

#include "command/flags.h"
#include "diagnosis/json.h"
#include "redial/event.h"

namespace redial::command {

// The outcome of checking, or waiting for, one target.
struct Result {
  bool ready = false;
  Diagnosis diagnosis;
  // The settings that let an ordinary gRPC channel reach the server by the same route as redial
  // did: a gRPC target, channel arguments and TLS files. Null if there are no such settings to
  // report.
  internal::Json recipe;
};

// Returns the result for a target that `redial wait` has seen ready. `arrival` is the target's
// latest kReady or kRecovered event.
Result ResultOfArrival(const Event& arrival, internal::Json recipe);
// Returns the result for a target that `redial wait` has not seen ready.
Result ResultOfAbsence(Diagnosis why);

// Turns off gRPC's own log, unless GRPC_VERBOSITY is set, because gRPC's log would only repeat,
// less clearly, what redial's diagnosis says. Call this before gRPC starts.
void QuietenGrpc();

// Prints the results, and returns the exit code. If all targets are ready and the request has a
// command, executes the command in place of this process. If SIGINT or SIGTERM has been caught,
// ends the process with that signal after printing.
int Finish(const Request& request, const std::vector<Result>& results);

}  // namespace redial::command

#endif  // REDIAL_COMMAND_RESULTS_H_
