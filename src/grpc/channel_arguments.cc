#include "grpc/channel_arguments.h"

#include <absl/types/span.h>

namespace redial::internal {
namespace {

absl::Span<grpc_arg> Each(const grpc::ChannelArguments& arguments) {
  const grpc_channel_args all = arguments.c_channel_args();
  return {all.args, all.num_args};
}

grpc_arg* Find(const grpc::ChannelArguments& arguments, absl::string_view name,
               grpc_arg_type type) {
  for (grpc_arg& argument : Each(arguments)) {
    if (argument.key == name && argument.type == type) return &argument;
  }
  return nullptr;
}

}  // namespace

Arguments ReadArguments(const grpc::ChannelArguments& arguments) {
  Arguments all;
  for (const grpc_arg& argument : Each(arguments)) {
    if (argument.type == GRPC_ARG_INTEGER) all.emplace(argument.key, argument.value.integer);
    if (argument.type == GRPC_ARG_STRING)
      all.emplace(argument.key, std::string(argument.value.string));
  }
  return all;
}

void* FindPointer(const grpc::ChannelArguments& arguments, absl::string_view name) {
  const grpc_arg* found = Find(arguments, name, GRPC_ARG_POINTER);
  return found != nullptr ? found->value.pointer.p : nullptr;
}

grpc::ChannelArguments WithChanges(const grpc::ChannelArguments& given, const Arguments& changes) {
  grpc::ChannelArguments arguments = given;
  for (const auto& [name, value] : changes) {
    const int* number = std::get_if<int>(&value);
    if (number == nullptr) {
      arguments.SetString(name, std::get<std::string>(value));
    } else if (grpc_arg* found = Find(arguments, name, GRPC_ARG_INTEGER)) {
      found->value.integer = *number;
    } else {
      arguments.SetInt(name, *number);
    }
  }
  return arguments;
}

}  // namespace redial::internal
