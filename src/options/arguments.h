#ifndef REDIAL_OPTIONS_ARGUMENTS_H_
#define REDIAL_OPTIONS_ARGUMENTS_H_

#include <optional>
#include <string>

#include <grpcpp/support/channel_arguments.h>

#include "options/plan.h"
#include "redial/connection.h"

namespace redial::internal {

bool Has(const grpc::ChannelArguments& arguments, absl::string_view key);
std::optional<int> FindInt(const grpc::ChannelArguments& arguments, absl::string_view key);
std::optional<std::string> FindString(const grpc::ChannelArguments& arguments,
                                      absl::string_view key);

// The host, with or without a port, that gRPC checks against the server's certificate.
std::string VerifiedAuthority(const Plan& plan);

// The arguments of a channel that redial drives: the user's, merged with its own.
grpc::ChannelArguments MakeArguments(const Plan& plan);

// The same route for a channel that nobody drives, which needs gRPC's own backoff.
std::optional<Recipe> MakeRecipe(const Plan& plan);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_ARGUMENTS_H_
