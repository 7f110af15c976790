#ifndef REDIAL_OPTIONS_ENVIRONMENT_H_
#define REDIAL_OPTIONS_ENVIRONMENT_H_

#include <string>
#include <vector>

#include "options/settings.h"

namespace redial::internal {

// Holds a message for each REDIAL_* environment variable that was ignored, because its value is bad
// or its name is unknown.
struct EnvironmentFaults {
  std::vector<std::string> bad;
  std::vector<std::string> unknown;

  std::vector<std::string> AsWarnings() const;
};

// Overrides `settings` and `log` with the REDIAL_* variables.
//
// REDIAL_WAIT_FOR lists patterns that choose which calls wait for a connection. The last pattern
// that matches a call decides, and a pattern that begins with "!" means "do not wait". This
// function puts "*" first in the list, so that a call which matches no other pattern still waits.
EnvironmentFaults ApplyEnvironment(Settings& settings, Log& log);

// redial can take over channels that a program made with plain gRPC. This holds the REDIAL_*
// environment variables that decide which calls on such channels wait for a connection. A variable
// with a bad value counts as unset.
struct TakeOverVariables {
  // The whole value of REDIAL_WAIT_FOR as the only element, or no element if it is unset.
  std::vector<std::string> wait_for;
  // True if a variable such as REDIAL_TIMEOUT implies that calls should wait for a connection, and
  // REDIAL_WAIT_FOR does not say which calls.
  bool asks_for_waiting = false;
};
TakeOverVariables ReadTakeOverVariables();

// Whether REDIAL_HAND_OFF says that gRPC must open its own sockets instead of getting them from
// redial. The variable is meant for a host on which passing sockets to gRPC does not work. So it
// applies to every channel in the process, whatever options the channel was made with.
bool HandOffIsTurnedOff();

// Returns one string made from every variable that can affect a Plan. Channels may share a
// connection only if this string was the same when each was made.
std::string EnvironmentKey();

// In Python, redial.install() makes redial manage the channels that a program creates with plain
// grpcio. The environment variable REDIAL_TARGETS can limit that to a list of target patterns.
// Returns true if the list allows `target`, or if there is no valid list.
bool IsAmongTargets(const std::string& target);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_ENVIRONMENT_H_
