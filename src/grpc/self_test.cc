#include "grpc/self_test.h"

#include <atomic>

#include <grpcpp/create_channel.h>

#include "net/hand_off.h"
#include "net/socket_mutator.h"

namespace redial::internal {
namespace {

// It takes well under a millisecond. A machine too busy for this much is given the benefit of
// doubt.
constexpr auto kWaitForDial = std::chrono::milliseconds(100);

bool GrpcCallsTheMutator() {
  const auto called = std::make_shared<std::atomic<bool>>(false);
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetSocketMutator(MakeSocketMutator([called](int /*fd*/) {
    *called = true;
    return false;
  }));
  const auto channel =
      grpc::CreateCustomChannel(NowhereUri(1), grpc::InsecureChannelCredentials(), arguments);
  const auto deadline = std::chrono::system_clock::now() + kWaitForDial;
  for (grpc_connectivity_state state;
       (state = channel->GetState(/*try_to_connect=*/true)) != GRPC_CHANNEL_TRANSIENT_FAILURE;) {
    if (!channel->WaitForStateChange(state, deadline)) return true;
  }
  return *called || !HasSpareDescriptors(1);
}

}  // namespace

bool HandOffWorks() {
  static const bool kWorks = KernelAllowsHandOff() && GrpcCallsTheMutator();
  return kWorks;
}

}  // namespace redial::internal
