#ifndef REDIAL_GRPC_CHANNEL_ARGUMENTS_H_
#define REDIAL_GRPC_CHANNEL_ARGUMENTS_H_

#include <absl/strings/string_view.h>
#include <grpcpp/support/channel_arguments.h>

#include "options/plan.h"

// Conversions between grpc::ChannelArguments, which has no getters, and redial's own Arguments.
namespace redial::internal {

// Returns the integer and string arguments. If a name occurs twice, the first counts, as in gRPC.
Arguments ReadArguments(const grpc::ChannelArguments& arguments);

// Returns the pointer argument called `name`, or null if there is none.
void* FindPointer(const grpc::ChannelArguments& arguments, absl::string_view name);

// Returns `given` with `changes` added. An integer replaces an existing integer argument of the
// same name.
grpc::ChannelArguments WithChanges(const grpc::ChannelArguments& given, const Arguments& changes);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_CHANNEL_ARGUMENTS_H_
