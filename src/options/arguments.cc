#include "options/arguments.h"

#include <algorithm>
#include <climits>

#include <absl/types/span.h>

namespace redial::internal {
namespace {

// gRPC accepts no shorter backoff.
constexpr absl::Duration kFloor = absl::Milliseconds(100);

absl::Span<grpc_arg> Each(const grpc::ChannelArguments& arguments) {
  const grpc_channel_args all = arguments.c_channel_args();
  return {all.args, all.num_args};
}

const grpc_arg* Find(const grpc::ChannelArguments& arguments, absl::string_view key,
                     grpc_arg_type type) {
  for (const grpc_arg& argument : Each(arguments)) {
    if (argument.key == key && argument.type == type) return &argument;
  }
  return nullptr;
}

int Milliseconds(absl::Duration duration) {
  return static_cast<int>(std::clamp<int64_t>(absl::ToInt64Milliseconds(duration), 1, INT_MAX));
}

// Starts from the user's arguments. Default yields to them and Force does not.
struct Merger {
  void Default(const char* key, int value) {
    if (!FindInt(arguments, key)) arguments.SetInt(key, value);
  }
  void Default(const char* key, const std::string& value) {
    if (!value.empty() && !FindString(arguments, key)) arguments.SetString(key, value);
  }
  void Force(const char* key, int value) {
    Default(key, value);
    for (grpc_arg& argument : Each(arguments)) {
      if (argument.key == absl::string_view(key) && argument.type == GRPC_ARG_INTEGER) {
        argument.value.integer = value;
      }
    }
  }

  grpc::ChannelArguments arguments;
};

std::string NameOverride(const Options& options) {
  return FindString(options.channel_arguments, GRPC_SSL_TARGET_NAME_OVERRIDE_ARG)
      .value_or(options.tls ? options.tls->server_name : "");
}

Merger Merge(const Plan& plan, absl::Duration initial_backoff, absl::Duration max_backoff) {
  const Options& options = plan.options;
  Merger merger{options.channel_arguments};
  merger.Force(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS,
               Milliseconds(std::max(initial_backoff, kFloor)));
  merger.Force(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, Milliseconds(std::max(max_backoff, kFloor)));
  // Despite its name, this argument is gRPC's timeout for one attempt.
  merger.Force(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS,
               Milliseconds(std::max(options.attempt_timeout, kFloor)));
  // A shared pool would hand this channel another one's backoff.
  merger.Force(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  if (plan.route.direct) merger.Force(GRPC_ARG_ENABLE_HTTP_PROXY, 0);

  // Whichever address answers, the name verified is the one dialled.
  merger.Default(GRPC_SSL_TARGET_NAME_OVERRIDE_ARG, NameOverride(options));
  merger.Default(GRPC_ARG_DEFAULT_AUTHORITY, VerifiedAuthority(plan));
  // gRPC's default is to notice a name's new address after 30 s.
  merger.Default(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, Milliseconds(kFloor));
  merger.Default(GRPC_ARG_MAX_SEND_MESSAGE_LENGTH, options.max_send_message_bytes);
  merger.Default(GRPC_ARG_MAX_RECEIVE_MESSAGE_LENGTH, options.max_receive_message_bytes);
  merger.Default(GRPC_ARG_SERVICE_CONFIG, options.service_config);
  if (const auto& keepalive = options.keepalive) {
    merger.Default(GRPC_ARG_KEEPALIVE_TIME_MS, Milliseconds(keepalive->interval));
    merger.Default(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, Milliseconds(keepalive->timeout));
    // Newer gRPC times an unanswered ping with this instead.
    merger.Default("grpc.http2.ping_timeout_ms", Milliseconds(keepalive->timeout));
    merger.Default(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, keepalive->while_idle ? 1 : 0);
    // Otherwise pings stop after two, in the middle of a long poll.
    merger.Default(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  }
  return merger;
}

}  // namespace

bool Has(const grpc::ChannelArguments& arguments, absl::string_view key) {
  const absl::Span<grpc_arg> all = Each(arguments);
  return std::any_of(all.begin(), all.end(), [&](const grpc_arg& one) { return one.key == key; });
}

std::optional<int> FindInt(const grpc::ChannelArguments& arguments, absl::string_view key) {
  const grpc_arg* found = Find(arguments, key, GRPC_ARG_INTEGER);
  return found != nullptr ? std::optional(found->value.integer) : std::nullopt;
}

std::optional<std::string> FindString(const grpc::ChannelArguments& arguments,
                                      absl::string_view key) {
  const grpc_arg* found = Find(arguments, key, GRPC_ARG_STRING);
  return found != nullptr ? std::optional<std::string>(found->value.string) : std::nullopt;
}

std::string VerifiedAuthority(const Plan& plan) {
  std::string name = NameOverride(plan.options);
  if (!name.empty()) return name;
  return FindString(plan.options.channel_arguments, GRPC_ARG_DEFAULT_AUTHORITY)
      .value_or(plan.route.authority);
}

grpc::ChannelArguments MakeArguments(const Plan& plan) {
  // gRPC's own timer, which it jitters by a fifth, must never fire before ours. It also stretches
  // the attempt timeout, so it goes no higher than it needs to.
  const absl::Duration backoff = std::max(1.3 * plan.options.backoff.value_or(Backoff{}).max,
                                          0.8 * plan.options.attempt_timeout);
  Merger merger = Merge(plan, backoff, backoff);
  merger.Default(GRPC_ARG_CLIENT_IDLE_TIMEOUT_MS, INT_MAX);
  // The address that answered is read from channelz, which is quicker without its traces.
  merger.Default(GRPC_ARG_MAX_CHANNEL_TRACE_EVENT_MEMORY_PER_NODE, 0);
  return merger.arguments;
}

std::optional<Recipe> MakeRecipe(const Plan& plan) {
  const Options& options = plan.options;
  if (!plan.target.secrets.empty() || options.credentials) return std::nullopt;
  const Backoff backoff = options.backoff.value_or(plan.route.local ? Backoff::Local() : Backoff{});
  const Merger merger = Merge(plan, backoff.initial, backoff.max);
  Recipe recipe{plan.route.uri, {}, options.tls};
  for (const grpc_arg& argument : Each(merger.arguments)) {
    const absl::string_view key = argument.key;
    // One names this language, and the other can hold a password.
    if (key == GRPC_ARG_PRIMARY_USER_AGENT_STRING || key == GRPC_ARG_HTTP_PROXY) continue;
    if (argument.type == GRPC_ARG_INTEGER) {
      recipe.arguments.emplace_back(argument.key, argument.value.integer);
    } else if (argument.type == GRPC_ARG_STRING) {
      recipe.arguments.emplace_back(argument.key, argument.value.string);
    }
  }
  return recipe;
}

}  // namespace redial::internal
