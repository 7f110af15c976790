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

// For a target that `redial wait` has seen ready. `arrival` is its latest kReady or kRecovered.
Result ResultOfArrival(const Event& arrival, internal::Json recipe);
// For one that it has not.
Result ResultOfAbsence(Diagnosis why);

// Call this before gRPC starts. gRPC's own log would say, less clearly, what the diagnosis does.
void QuietenGrpc();

// Prints the results, and gives the exit code. If all are ready and the request has a command,
// that replaces this process. After an interruption, the process dies of the signal.
int Finish(const Request& request, const std::vector<Result>& results);

}  // namespace redial::command

#endif  // REDIAL_COMMAND_RESULTS_H_
