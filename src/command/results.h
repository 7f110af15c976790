#ifndef REDIAL_COMMAND_RESULTS_H_
#define REDIAL_COMMAND_RESULTS_H_

#include <vector>

#include "command/flags.h"
#include "diagnosis/json.h"
#include "redial/event.h"

namespace redial::command {

// What became of one target.
struct Result {
  bool ready = false;
  Diagnosis diagnosis;
  internal::Json recipe;  // how a plain channel can reach it in the same way, or null
};

// Returns the result for a target that `redial wait` has seen ready. `arrival` is the target's
// latest kReady or kRecovered event.
Result ResultOfArrival(const Event& arrival, internal::Json recipe);
// Returns the result for a target that `redial wait` has not seen ready.
Result ResultOfAbsence(Diagnosis why);

// Turns off gRPC's own log, unless GRPC_VERBOSITY is set, since that log only repeats the diagnosis
// less clearly. Call this before gRPC starts.
void QuietenGrpc();

// Prints the results, and gives the exit code. If all are ready and the request has a command,
// that replaces this process. After an interruption, the process dies of the signal.
int Finish(const Request& request, const std::vector<Result>& results);

}  // namespace redial::command

#endif  // REDIAL_COMMAND_RESULTS_H_
