#ifndef REDIAL_OPTIONS_ARGUMENTS_H_
#define REDIAL_OPTIONS_ARGUMENTS_H_

#include <string>

#include "options/plan.h"

namespace redial::internal {

// Whether redial or gRPC decides when a channel makes a connection attempt.
enum class DialTiming {
  // redial connects a socket, and then resets gRPC's backoff so that gRPC takes the socket at once.
  kHandOff,
  // redial connects a socket, but cannot reset gRPC's backoff (Python's grpcio has no way to).
  // After a failure, gRPC takes the socket only when its own backoff ends.
  kHandOffWithoutReset,
  // gRPC opens its own sockets, and retries on its own backoff schedule. redial can force an
  // earlier attempt by resetting that backoff.
  kGrpcAndWakeUps,
  // gRPC alone decides, as on a plain channel made from RecipeArguments().
  kGrpc,
};

// Returns the arguments that redial sets on a channel. Each replaces any argument of the same name
// that the user gave.
Arguments MakeArguments(const Plan& plan, DialTiming timing);
// Like MakeArguments(), for the channel that carries the program's calls. That channel has a socket
// mutator, which makes some of the arguments needless, so those are left out. Two channels with
// these arguments can share a connection only if they also have the same socket mutator.
Arguments MakeSupervisedArguments(const Plan& plan, DialTiming timing);

// How long gRPC lets a keepalive ping go unanswered. Infinite if it sends none.
absl::Duration PingTimeout(const Plan& plan);

// Returns the channel arguments with which a plain gRPC channel would reach the same server,
// including the arguments that the user set. They are given to the user as part of a Recipe, for
// use without redial. Returns nullopt if a plain channel could not take the same route, or if the
// Recipe would have to contain a secret or credentials.
std::optional<Arguments> RecipeArguments(const Plan& plan);

// Returns the target for a channel on which gRPC makes its own connections, without redial's
// sockets.
std::string OwnDialUri(const Plan& plan);
// Returns the target for a diagnostic channel that tests whether gRPC can connect to `address`.
std::string ProbeUri(const Plan& plan, const std::optional<Address>& address);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_ARGUMENTS_H_
