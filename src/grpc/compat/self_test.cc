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

// Makes channels that all have one socket mutator, which counts their dials and refuses each.
class RefusedDials {
 public:
  RefusedDials() {
    arguments_.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments_.SetSocketMutator(MakeSocketMutator([dials = dials_](int /*fd*/) {
      ++*dials;
      return false;
    }));
  }

  // Makes a channel and asks it to connect.
  grpc::Channel& Begin() {
    channels_.push_back(
        grpc::CreateCustomChannel(NowhereUri(1), grpc::InsecureChannelCredentials(), arguments_));
    channels_.back()->GetState(/*try_to_connect=*/true);
    return *channels_.back();
  }

  // Keeps the channels that are made from now on from sharing a subchannel with any other.
  void StopSharing() { arguments_.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1); }

  void AwaitFailure(grpc::Channel& channel) const {
    grpc_connectivity_state state = channel.GetState(/*try_to_connect=*/true);
    while (state != GRPC_CHANNEL_TRANSIENT_FAILURE && channel.WaitForStateChange(state, deadline_))
      state = channel.GetState(/*try_to_connect=*/true);
  }

  // Returns how often the mutator has been called, or nullopt if the count proves nothing, because
  // the machine was short of time or of descriptors.
  std::optional<int> Count() const {
    const bool is_late = std::chrono::system_clock::now() >= deadline_;
    return is_late || !HasSpareDescriptors(1) ? std::nullopt : std::optional(dials_->load());
  }

 private:
  const std::shared_ptr<std::atomic<int>> dials_ = std::make_shared<std::atomic<int>>(0);
  const std::chrono::system_clock::time_point deadline_ =
      std::chrono::system_clock::now() + kWaitForDial;
  grpc::ChannelArguments arguments_;
  std::vector<std::shared_ptr<grpc::Channel>> channels_;
};

bool TestMutator() {
  RefusedDials dials;
  dials.AwaitFailure(dials.Begin());
  return dials.Count() != 0;
}

// Tests whether channels with equal arguments share a subchannel. Two such channels are asked to
// connect. If they share, only the first dials. We cannot wait for the second channel to fail,
// because an old gRPC reports that only after a backoff. So we ask a third channel, which shares
// with no other, and wait for that one. By then any dial by the second channel has happened. Two
// dials in all therefore mean that the first two channels share.
bool TestSharing() {
  RefusedDials dials;
  dials.AwaitFailure(dials.Begin());
  dials.Begin();
  dials.StopSharing();
  dials.AwaitFailure(dials.Begin());
  return dials.Count().value_or(2) == 2;
}

}  // namespace

bool GrpcCallsTheMutator() {
  static const bool kCalls = TestMutator();
  return kCalls;
}

bool ChannelsShareSubchannels() {
  static const bool kShare = TestSharing();
  return kShare;
}

}  // namespace redial::internal
