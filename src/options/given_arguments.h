#ifndef REDIAL_OPTIONS_GIVEN_ARGUMENTS_H_
#define REDIAL_OPTIONS_GIVEN_ARGUMENTS_H_

#include <optional>
#include <string>

#include <absl/strings/string_view.h>
#include <absl/types/span.h>
#include <grpcpp/support/channel_arguments.h>

// Reads a grpc::ChannelArguments, which has no getters.
namespace redial::internal {

inline absl::Span<grpc_arg> Each(const grpc::ChannelArguments& arguments) {
  const grpc_channel_args all = arguments.c_channel_args();
  return {all.args, all.num_args};
}

inline grpc_arg* Find(const grpc::ChannelArguments& arguments, absl::string_view key,
                      grpc_arg_type type) {
  for (grpc_arg& argument : Each(arguments)) {
    if (argument.key == key && argument.type == type) return &argument;
  }
  return nullptr;
}

inline std::optional<int> FindInt(const grpc::ChannelArguments& arguments, absl::string_view key) {
  const grpc_arg* found = Find(arguments, key, GRPC_ARG_INTEGER);
  return found != nullptr ? std::optional(found->value.integer) : std::nullopt;
}

inline std::optional<std::string> FindString(const grpc::ChannelArguments& arguments,
                                             absl::string_view key) {
  const grpc_arg* found = Find(arguments, key, GRPC_ARG_STRING);
  return found != nullptr ? std::optional<std::string>(found->value.string) : std::nullopt;
}

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_GIVEN_ARGUMENTS_H_
