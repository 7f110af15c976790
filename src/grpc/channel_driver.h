#ifndef REDIAL_GRPC_CHANNEL_DRIVER_H_
#define REDIAL_GRPC_CHANNEL_DRIVER_H_

#include <memory>

#include <grpcpp/channel.h>

#include "dial/driver.h"
#include "supervisor/call_list.h"
#include "supervisor/on_connect.h"

namespace redial::internal {

// Implements Driver, the supervisor's interface to gRPC, for a grpc::Channel. It does not keep the
// channel alive.
class ChannelDriver : public Driver {
 public:
  // `calls` and `on_connect` must outlive this object.
  ChannelDriver(std::shared_ptr<const Plan> plan, std::weak_ptr<grpc::Channel> channel,
                std::shared_ptr<const ChannelSockets> sockets, CallList& calls,
                OnConnectRunner& on_connect)
      : plan_(std::move(plan)),
        channel_(std::move(channel)),
        sockets_(std::move(sockets)),
        calls_(calls),
        on_connect_(on_connect) {}

  ChannelState State() override;
  Job Watch(ChannelState state, Task on_left) override;
  void Wake(bool skip_backoff) override;
  void ReadSockets() override;
  Job CheckHealth(OnHealth on_done) override;
  Job FollowHealth(OnHealth on_change) override;
  Job RunOnConnect(std::function<void(const absl::Status&)> on_done) override;
  Demand ReadDemand() override;
  bool IsClearToConnect() override { return calls_.IsClearToConnect(); }

 private:
  const std::shared_ptr<const Plan> plan_;
  const std::weak_ptr<grpc::Channel> channel_;
  const std::shared_ptr<const ChannelSockets> sockets_;
  CallList& calls_;
  OnConnectRunner& on_connect_;
};

ChannelState StateOf(grpc::ChannelInterface& channel);
// Returns the channel's state, or kFailed if the channel has been destroyed.
ChannelState StateOf(const std::weak_ptr<grpc::Channel>& channel);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_CHANNEL_DRIVER_H_
