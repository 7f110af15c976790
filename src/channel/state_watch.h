#ifndef REDIAL_CHANNEL_STATE_WATCH_H_
#define REDIAL_CHANNEL_STATE_WATCH_H_

#include <functional>
#include <memory>

#include <grpc/grpc.h>

namespace grpc {
class Channel;
}

namespace redial::internal {

// Follows a channel's state, without keeping the channel alive. Loop only.
class StateWatch : public std::enable_shared_from_this<StateWatch> {
 public:
  struct Listener {
    std::function<void()> on_connected;
    std::function<void()> on_disconnected;
    std::function<void(grpc_connectivity_state)> on_not_ready;  // after any other change
  };

  StateWatch(std::weak_ptr<grpc::Channel> channel, Listener listener)
      : channel_(std::move(channel)), listener_(std::move(listener)) {}

  void Start();
  // Looks now, in case a change has not been reported yet.
  grpc_connectivity_state Refresh();

 private:
  void Watch(grpc_connectivity_state state);
  void OnLeft(grpc_connectivity_state state, int64_t connection);

  const std::weak_ptr<grpc::Channel> channel_;
  const Listener listener_;
  bool connected_ = false;
  int64_t connections_ = 0;
};

// Drops a reference to a channel, on a worker. gRPC 1.51 leaks the socket of a channel that goes in
// mid-connect, so that is left to end first. Loop only.
void Retire(std::shared_ptr<grpc::Channel> channel);

}  // namespace redial::internal

#endif  // REDIAL_CHANNEL_STATE_WATCH_H_
