#ifndef REDIAL_CHANNEL_ARGUMENTS_H_
#define REDIAL_CHANNEL_ARGUMENTS_H_

#include <optional>
#include <string>

#include <grpcpp/support/channel_arguments.h>

#include "options/plan.h"
#include "redial/connection.h"

namespace redial::internal {

// gRPC allows a dial this many times `attempt_timeout` once its backoff has grown.
constexpr int kSlowHandshakeFactor = 4;

// The arguments of a channel that redial makes: the user's, merged with its own.
grpc::ChannelArguments MakeArguments(const Plan& plan, bool steered);

// The target for a channel that is not steered.
std::string UnsteeredUri(const Plan& plan);

// The same route for a channel that nobody drives, which needs gRPC's own backoff.
std::optional<Recipe> MakeRecipe(const Plan& plan);

}  // namespace redial::internal

#endif  // REDIAL_CHANNEL_ARGUMENTS_H_
