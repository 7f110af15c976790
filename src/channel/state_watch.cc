#include "channel/state_watch.h"

#include <grpcpp/channel.h>

#include "runtime/grpc_queue.h"
#include "runtime/workers.h"

namespace redial::internal {

// A watch is always pending: without one, gRPC 1.51 neither connects nor sees a socket close.
void StateWatch::Start() {
  const int64_t connection = connections_;
  const grpc_connectivity_state state = Refresh();
  if (connection != connections_) return;
  Watch(state);
  if (state == GRPC_CHANNEL_TRANSIENT_FAILURE) listener_.on_not_ready(state);
}

grpc_connectivity_state StateWatch::Refresh() {
  const std::shared_ptr<grpc::Channel> channel = channel_.lock();
  if (!channel) return GRPC_CHANNEL_SHUTDOWN;
  const grpc_connectivity_state state = channel->GetState(/*try_to_connect=*/false);
  if (connected_ == (state == GRPC_CHANNEL_READY)) return state;
  connected_ = !connected_;
  if (connected_) {
    // This takes over from the pending watch, which has fired and would miss a break.
    ++connections_;
    Watch(state);
  }
  connected_ ? listener_.on_connected() : listener_.on_disconnected();
  return state;
}

void StateWatch::Watch(grpc_connectivity_state state) {
  const std::shared_ptr<grpc::Channel> channel = channel_.lock();
  if (!channel) return;
  WatchChannel(*channel, state, [weak = weak_from_this(), state, connection = connections_] {
    if (const std::shared_ptr<StateWatch> self = weak.lock()) self->OnLeft(state, connection);
  });
}

// By now the channel may have been through other states, or be back in this one.
void StateWatch::OnLeft(grpc_connectivity_state state, int64_t connection) {
  if (channel_.expired() || connection != connections_) return;
  if (state == GRPC_CHANNEL_READY) {
    if (std::exchange(connected_, false)) listener_.on_disconnected();
  } else if (Refresh() == GRPC_CHANNEL_IDLE) {
    listener_.on_not_ready(GRPC_CHANNEL_IDLE);  // it connected, and lost the connection again
  }
  if (connection == connections_) Start();
}

void Retire(std::shared_ptr<grpc::Channel> channel) {
  grpc::Channel& watched = *channel;
  if (watched.GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_CONNECTING) {
    return WatchChannel(watched, GRPC_CHANNEL_CONNECTING, [channel = std::move(channel)]() mutable {
      Workers::ForCalls().Run([channel = std::move(channel)] {});
    });
  }
  Workers::ForCalls().Run([channel = std::move(channel)] {});
}

}  // namespace redial::internal
