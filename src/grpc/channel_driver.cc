#include "grpc/channel_driver.h"

#include "grpc/compat/queue.h"
#include "grpc/compat/shared_backoff.h"
#include "grpc/health_stub.h"
#include "runtime/workers.h"

namespace redial::internal {

static_assert(static_cast<int>(ChannelState::kIdle) == GRPC_CHANNEL_IDLE &&
              static_cast<int>(ChannelState::kConnecting) == GRPC_CHANNEL_CONNECTING &&
              static_cast<int>(ChannelState::kReady) == GRPC_CHANNEL_READY &&
              static_cast<int>(ChannelState::kFailed) == GRPC_CHANNEL_TRANSIENT_FAILURE);

ChannelState StateOf(grpc::ChannelInterface& channel) {
  return static_cast<ChannelState>(
      std::min(channel.GetState(/*try_to_connect=*/false), GRPC_CHANNEL_TRANSIENT_FAILURE));
}

ChannelState StateOf(const std::weak_ptr<grpc::Channel>& channel) {
  const std::shared_ptr<grpc::Channel> alive = channel.lock();
  return alive ? StateOf(*alive) : ChannelState::kFailed;
}

ChannelState ChannelDriver::State() { return StateOf(channel_); }

Job ChannelDriver::Watch(ChannelState state, Task on_left) {
  Job job = std::make_shared<bool>();
  if (const std::shared_ptr<grpc::Channel> channel = channel_.lock()) {
    WatchChannel(*channel, static_cast<grpc_connectivity_state>(state),
                 [wanted = std::weak_ptr(job), on_left = std::move(on_left)] {
                   if (!wanted.expired()) on_left();
                 });
  }
  return job;
}

void ChannelDriver::Wake(bool skip_backoff) {
  Task wake = [weak = channel_, sockets = sockets_, is_shared = plan_->is_shared, skip_backoff] {
    const std::shared_ptr<grpc::Channel> channel = weak.lock();
    if (!channel) return;
    const grpc_connectivity_state state = is_shared && skip_backoff
                                              ? ConnectSharedChannel(*channel, *sockets)
                                              : channel->GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE && skip_backoff)
      grpc::experimental::ChannelResetConnectionBackoff(channel.get());
  };
  // On a secure channel, GetState() may load every root certificate before it returns. That is too
  // slow for the event loop, so a worker does it.
  plan_->security == Security::kPlaintext ? wake()
                                          : Workers::ForCalls().RunEvenIfStarved(std::move(wake));
}

Demand ChannelDriver::ReadDemand() {
  Demand demand = calls_.ReadDemand();
  // Channel::WaitForConnected() makes gRPC try to connect. Normally gRPC then asks redial for a
  // socket, which tells redial that the program is waiting. If gRPC opens its own sockets, there is
  // no such request, so assume that the program is always waiting.
  demand.has_watchers = !plan_->supplies_sockets;
  return demand;
}

void ChannelDriver::ReadSockets() { ReadSocketsNow(); }

Job ChannelDriver::CheckHealth(OnHealth on_done) {
  return internal::CheckHealth(plan_, *MakeHealthStub(plan_, channel_), std::move(on_done));
}

Job ChannelDriver::FollowHealth(OnHealth on_change) {
  return internal::FollowHealth(plan_, MakeHealthStub(plan_, channel_), std::move(on_change));
}

Job ChannelDriver::RunOnConnect(std::function<void(const absl::Status&)> on_done) {
  return on_connect_.Run(std::move(on_done));
}

}  // namespace redial::internal
