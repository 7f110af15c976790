#include "grpc/compat/self_test.h"

#include <atomic>

#include <grpcpp/create_channel.h>

#include "dial/hand_off.h"
#include "grpc/compat/socket_mutator.h"

namespace redial::internal {
namespace {

// How long a self-test may take. A dial normally takes well under a millisecond. If the machine is
// too busy to finish in this time, the test is assumed to pass. The limit is shorter than gRPC's
// first backoff, so no channel dials twice within it.
constexpr auto kWaitForDial = std::chrono::milliseconds(100);

// Makes `channels` channels that share one socket mutator, which refuses every connection attempt,
// and waits for each to fail. Returns how often the mutator was called, or nullopt if the test
// could not be finished.
std::optional<int> CountDials(int channels) {
  const auto dials = std::make_shared<std::atomic<int>>(0);
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetSocketMutator(MakeSocketMutator([dials](int /*fd*/) {
    ++*dials;
    return false;
  }));
  const auto deadline = std::chrono::system_clock::now() + kWaitForDial;
  std::vector<std::shared_ptr<grpc::Channel>> all(channels);
  for (std::shared_ptr<grpc::Channel>& channel : all) {
    channel =
        grpc::CreateCustomChannel(NowhereUri(1), grpc::InsecureChannelCredentials(), arguments);
    for (grpc_connectivity_state state;
         (state = channel->GetState(/*try_to_connect=*/true)) != GRPC_CHANNEL_TRANSIENT_FAILURE;) {
      if (!channel->WaitForStateChange(state, deadline)) return std::nullopt;
    }
  }
  const bool is_late = std::chrono::system_clock::now() > deadline;
  return is_late || !HasSpareDescriptors(1) ? std::nullopt : std::optional(dials->load());
}

}  // namespace

bool GrpcCallsTheMutator() {
  static const bool kCalls = CountDials(/*channels=*/1) != 0;
  return kCalls;
}

bool ChannelsShareSubchannels() {
  static const bool kShare = CountDials(/*channels=*/2).value_or(1) == 1;
  return kShare;
}

}  // namespace redial::internal
