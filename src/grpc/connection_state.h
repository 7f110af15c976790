#ifndef REDIAL_GRPC_CONNECTION_STATE_H_
#define REDIAL_GRPC_CONNECTION_STATE_H_

#include <atomic>
#include <memory>

#include "grpc/call_list.h"
#include "grpc/channel_maker.h"
#include "supervisor/on_connect.h"
#include "supervisor/supervision.h"

namespace redial::internal {

// What the copies of a Connection, and the calls on its channel, share. Thread-safe.
class ConnectionState : public std::enable_shared_from_this<ConnectionState> {
 public:
  // `options` gives the log and the callbacks. The first wait counts from `began`.
  ConnectionState(std::shared_ptr<const ChannelMaker> maker, const Options& options, Time began);

  // Makes the channel. The connection lasts until Close, or until the result's last copy, and the
  // last call made on it, have gone.
  absl::StatusOr<std::shared_ptr<grpc::Channel>> MakeChannel();
  void Start();
  // Ends waits and waiting calls, and then supervision.
  void BeginClose();
  // The same, and then waits a little, counted from `began`, for events to be delivered.
  void Close(Time began = Now());

  const std::shared_ptr<const ChannelMaker>& maker() const { return maker_; }
  const Plan& plan() const { return *maker_->plan(); }
  // True from Start until Close. The state that Check makes is never started.
  bool is_open() const { return has_started_ && !supervision_->state().closed(); }
  // It shows any connection that a call has reached.
  const PublishedState& published() const;
  // With any warning about the port.
  Diagnosis diagnosis() const;
  Connection::Counters counters() const;

  // The rest is for calls.
  std::shared_ptr<grpc::Channel> user_channel() const { return user_channel_->lock(); }
  CallList& calls() const { return *calls_; }
  Supervision& supervision() const { return *supervision_; }
  ChannelSockets& sockets() const { return supervision_->hand_off()->sockets(); }
  // Whether a waiting call must be kept from gRPC, which would send it as soon as it connects.
  bool holds_calls() const { return plan().calls_need_ready() || maker_->has_interceptors(); }
  bool IsInOnConnect() const { return on_connect_.IsRunningOnThisThread(); }
  // Why calls wait.
  Diagnosis Failure() const;

 private:
  OnConnectRunner::Function BindOnConnect(decltype(Options::on_connect) function);

  const std::shared_ptr<const ChannelMaker> maker_;
  const std::shared_ptr<Supervision> supervision_;
  const std::shared_ptr<CallList> calls_;
  // These two do not change once Start has been called. The second is the same channel, but keeps
  // the connection open, and on_connect shares it.
  std::weak_ptr<grpc::Channel> channel_;
  const std::shared_ptr<std::weak_ptr<grpc::Channel>> user_channel_ =
      std::make_shared<std::weak_ptr<grpc::Channel>>();
  OnConnectRunner on_connect_;
  std::atomic<bool> has_started_ = false;
};

// Null for a plain channel.
std::shared_ptr<ConnectionState> StateOfChannel(
    const std::shared_ptr<grpc::ChannelInterface>& channel);
// Those of redial's that the program still holds, the oldest first.
std::vector<std::shared_ptr<grpc::Channel>> AllChannels();

}  // namespace redial::internal

#endif  // REDIAL_GRPC_CONNECTION_STATE_H_
