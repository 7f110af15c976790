#ifndef REDIAL_OPTIONS_ENVIRONMENT_H_
#define REDIAL_OPTIONS_ENVIRONMENT_H_

#include <string>
#include <vector>

#include "options/settings.h"

namespace redial::internal {

// A message for each variable that was skipped.
struct EnvironmentFaults {
  std::vector<std::string> bad;
  std::vector<std::string> unknown;

  std::vector<std::string> AsWarnings() const;
};

// Overrides `settings` and `log` with the REDIAL_* variables. The patterns of REDIAL_WAIT_FOR are
// put after "*", so that a call which none of them matches still waits.
EnvironmentFaults ApplyEnvironment(Settings& settings, Log& log);

// What the variables say about channels that the program made with plain gRPC and that redial takes
// over. A variable with a bad value counts as unset.
struct TakeOverVariables {
  std::vector<std::string> wait_for;  // REDIAL_WAIT_FOR, as it was written
  // True if the operator has set a variable that only makes sense if calls wait, and has not said
  // which calls.
  bool asks_for_waiting = false;
};
TakeOverVariables ReadTakeOverVariables();

// Whether REDIAL_HAND_OFF says that gRPC is to dial for itself. It holds for every channel, since
// it describes the machine.
bool HandOffIsTurnedOff();

// Returns one string made from every variable that can affect a Plan. Channels may share a
// connection only if this string was the same when each was made.
std::string EnvironmentKey();

// Whether REDIAL_TARGETS lets redial take over a channel to `target`.
bool IsAmongTargets(const std::string& target);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_ENVIRONMENT_H_
