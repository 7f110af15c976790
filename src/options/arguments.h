#ifndef REDIAL_OPTIONS_ARGUMENTS_H_
#define REDIAL_OPTIONS_ARGUMENTS_H_

#include <string>

#include "options/plan.h"

namespace redial::internal {

// Who decides when a channel dials.
enum class Pace {
  kHandOff,              // redial, which gives it the socket
  kHandOffWithoutReset,  // the same, but gRPC has to ask again by itself after a failure
  kWoken,                // gRPC, and redial wakes it in between
  kGrpc,                 // gRPC alone, as in a recipe
};

// The arguments to set on a channel, each in place of any that the user gave.
Arguments MakeArguments(const Plan& plan, Pace pace);
// The same for the channels that carry the program's calls, which may share their subchannel.
Arguments MakeSupervisedArguments(const Plan& plan, Pace pace);

// How long gRPC lets a keepalive ping go unanswered. Infinite if it sends none.
absl::Duration PingTimeout(const Plan& plan);

// Those for a recipe, with the user's. Unset if the route cannot be told without a secret.
std::optional<Arguments> RecipeArguments(const Plan& plan);

// The target of a channel that dials for itself.
std::string OwnDialUri(const Plan& plan);
// The target of a channel that gives gRPC's verdict on `address`.
std::string ProbeUri(const Plan& plan, const std::optional<Address>& address);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_ARGUMENTS_H_
