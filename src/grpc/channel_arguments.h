#ifndef REDIAL_GRPC_CHANNEL_ARGUMENTS_H_
#define REDIAL_GRPC_CHANNEL_ARGUMENTS_H_

#include <absl/strings/string_view.h>
#include <grpcpp/support/channel_arguments.h>

#include "options/plan.h"

// Between grpc::ChannelArguments, which has no getters, and the core's Arguments.
namespace redial::internal {

// The numbers and the strings. Where a name comes twice, the first counts, as in gRPC.
Arguments ReadArguments(const grpc::ChannelArguments& arguments);

// Null if there is none.
void* FindPointer(const grpc::ChannelArguments& arguments, absl::string_view name);

// `given`, with each of `changes` in place of any number of its name.
grpc::ChannelArguments WithChanges(const grpc::ChannelArguments& given, const Arguments& changes);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_CHANNEL_ARGUMENTS_H_
