#include "channel/arguments.h"

#include <algorithm>
#include <climits>
#include <cstdlib>

#include "options/given_arguments.h"
#include "runtime/process.h"

namespace redial::internal {
namespace {

constexpr int kLastReleaseWithoutIdleTimeout = 1051;
// gRPC accepts no shorter backoff.
constexpr absl::Duration kShortestBackoff = absl::Milliseconds(100);
// gRPC jitters its backoff by a fifth, so this much more never ends before redial's own.
constexpr double kPastJitter = 1.3;
// gRPC's default is to notice a name's new address after 30 s.
constexpr absl::Duration kLookUpAgainAfter = absl::Milliseconds(100);
// One dead replica makes a balancing policy ask for the name again and again.
constexpr absl::Duration kBalancedLookUpAgainAfter = absl::Seconds(1);

int Milliseconds(absl::Duration duration) {
  return static_cast<int>(std::clamp<int64_t>(absl::ToInt64Milliseconds(duration), 1, INT_MAX));
}

// Starts from the user's arguments. Default yields to them and Force does not. gRPC copies the
// arguments many times for each connection, so one that changes nothing is left out.
struct Merger {
  void Default(const char* key, int value) {
    if (!FindInt(arguments, key)) arguments.SetInt(key, value);
  }
  void Default(const char* key, const std::string& value) {
    if (!value.empty() && !FindString(arguments, key)) arguments.SetString(key, value);
  }
  // For a value that is gRPC's default, and so matters only if the user has set another.
  void Undo(const char* key, int value) {
    if (FindInt(arguments, key)) Force(key, value);
  }
  void Force(const char* key, int value) {
    Default(key, value);
    Find(arguments, key, GRPC_ARG_INTEGER)->value.integer = value;
  }

  grpc::ChannelArguments arguments;
};

Merger Merge(const Plan& plan, absl::Duration initial_backoff, absl::Duration max_backoff,
             absl::Duration dial_timeout) {
  const Options& options = plan.options;
  Merger merger{options.channel_arguments};
  merger.Force(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS,
               Milliseconds(std::max(initial_backoff, kShortestBackoff)));
  merger.Force(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS,
               Milliseconds(std::max(max_backoff, kShortestBackoff)));
  // Despite its name, this argument is gRPC's timeout for one attempt.
  merger.Force(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS,
               Milliseconds(std::max(dial_timeout, kShortestBackoff)));
  // A shared pool would hand this channel another one's backoff.
  merger.Force(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  if (plan.route.direct) merger.Force(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  if ((plan.route.local || !options.use_proxy) &&
      std::getenv("GRPC_ADDRESS_HTTP_PROXY") != nullptr) {
    merger.Default("grpc.address_http_proxy_enabled_addresses", "0.0.0.0/32");
  }

  // Whichever address answers, the name verified is the one dialled.
  merger.Default(GRPC_SSL_TARGET_NAME_OVERRIDE_ARG, plan.name_override);
  merger.Default(GRPC_ARG_DEFAULT_AUTHORITY, plan.authority);
  merger.Default(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS,
                 Milliseconds(plan.balanced ? kBalancedLookUpAgainAfter : kLookUpAgainAfter));
  if (options.max_send_message_bytes != INT_MAX)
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

Backoff BackoffOf(const Plan& plan) {
  return plan.options.backoff.value_or(plan.route.local ? Backoff::Local() : Backoff{});
}

// For a channel that redial drives. gRPC allows a dial the longer of its timeout and its backoff,
// so here the backoff serves only to give a slow handshake more time.
Merger MergeDriven(const Plan& plan, bool steered) {
  const absl::Duration attempt = plan.options.attempt_timeout;
  absl::Duration longest = kSlowHandshakeFactor * attempt;
  // Where it cannot be parked, gRPC's own timer must end up slower than redial's.
  if (!steered) longest = std::max(longest, kPastJitter * BackoffOf(plan).max);
  return Merge(plan, attempt, longest, attempt);
}

// Nobody watches each replica, so gRPC's own backoff must be no slower than on a plain channel.
Merger MergeBalanced(const Plan& plan) {
  const auto plain = [&](const char* key, absl::Duration otherwise) {
    const std::optional<int> given = FindInt(plan.options.channel_arguments, key);
    return given ? absl::Milliseconds(*given) : otherwise;
  };
  const Backoff ours = plan.options.backoff.value_or(Backoff{});
  return Merge(
      plan,
      std::min(ours.initial,
               plain(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, Backoff::GrpcSpec().initial)),
      std::min(ours.max, plain(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, Backoff::GrpcSpec().max)),
      kSlowHandshakeFactor * plan.options.attempt_timeout);
}

}  // namespace

grpc::ChannelArguments MakeArguments(const Plan& plan, bool steered) {
  Merger merger = plan.balanced && !steered ? MergeBalanced(plan) : MergeDriven(plan, steered);
  if (GrpcRelease() > kLastReleaseWithoutIdleTimeout)
    merger.Default(GRPC_ARG_CLIENT_IDLE_TIMEOUT_MS, INT_MAX);
  // channelz's traces cost time and memory, and would show the parking address.
  merger.Default(GRPC_ARG_MAX_CHANNEL_TRACE_EVENT_MEMORY_PER_NODE, 0);
  if (steered) {
    merger.Force(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, 0);
    merger.Undo(GRPC_ARG_DNS_ARES_QUERY_TIMEOUT_MS, 0);  // none: a question may be left open
    merger.Undo(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
    merger.Undo(GRPC_ARG_DNS_ENABLE_SRV_QUERIES, 0);
  }
  return merger.arguments;
}

std::string UnsteeredUri(const Plan& plan) {
  const Route& route = plan.route;
  if (!plan.balanced || route.first_fallback == route.addresses.size()) return route.uri;
  return ListUri({route.addresses.begin(), route.addresses.begin() + route.first_fallback});
}

std::optional<Recipe> MakeRecipe(const Plan& plan) {
  const Options& options = plan.options;
  const Tls tls = options.tls.value_or(Tls{});
  if (!plan.target.secrets.empty() || options.credentials || options.call_credentials ||
      !(tls.ca_pem.empty() && tls.cert_pem.empty() && tls.key_pem.empty())) {
    return std::nullopt;
  }
  const Backoff backoff = BackoffOf(plan);
  const Merger merger =
      Merge(plan, backoff.initial, backoff.max, kSlowHandshakeFactor * options.attempt_timeout);
  Recipe recipe{UnsteeredUri(plan), {}, options.tls};
  for (const grpc_arg& argument : Each(merger.arguments)) {
    const absl::string_view key = argument.key;
    // One names this language, and the others can hold a password.
    if (key == GRPC_ARG_PRIMARY_USER_AGENT_STRING || key == GRPC_ARG_HTTP_PROXY ||
        key == "grpc.address_http_proxy")
      continue;
    if (argument.type == GRPC_ARG_INTEGER) {
      recipe.arguments.emplace_back(argument.key, argument.value.integer);
    } else if (argument.type == GRPC_ARG_STRING) {
      recipe.arguments.emplace_back(argument.key, argument.value.string);
    }
  }
  return recipe;
}

}  // namespace redial::internal
