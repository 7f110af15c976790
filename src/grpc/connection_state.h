#ifndef REDIAL_GRPC_CONNECTION_STATE_H_
#define REDIAL_GRPC_CONNECTION_STATE_H_

#include <atomic>
#include <memory>

#include "grpc/channel_maker.h"
#include "supervisor/call_list.h"
#include "supervisor/member_state.h"
#include "supervisor/on_connect.h"
#include "supervisor/runner.h"

namespace redial::internal {

// What the copies of a Connection, and the calls on its channel, have in common. If the plan is a
// shared one, each channel (a member) has one of these, and all use the first one's supervisor and
// list of calls. Thread-safe.
class ConnectionState : public std::enable_shared_from_this<ConnectionState> {
 public:
  // `options` gives the log and the callbacks. The first wait counts from `began`.
  ConnectionState(std::shared_ptr<const ChannelMaker> maker, const Options& options, Time began);
  // For a channel that joins the connection of `first`. It needs no Start.
  ConnectionState(const ConnectionState& first, std::function<InterceptorFactories()> interceptors);

  // Makes the channel. The connection lasts until Close, or until the result's last copy, and the
  // last call made on it, have gone.
  absl::StatusOr<std::shared_ptr<grpc::Channel>> MakeChannel();
  void Start();
  // For a member: Close drops `share`, whose last holder is to call CloseConnection.
  void HoldUntilClosed(Job share);
  // Ends this channel's waits and waiting calls. Unless it is a member, supervision ends too.
  void BeginClose();
  // The same, and then waits a little, counted from `began`, for events to be delivered.
  void Close(Time began = Now());
  // Ends supervision, for every member.
  void CloseConnection(Time began);

  const std::shared_ptr<const ChannelMaker>& maker() const { return maker_; }
  const Plan& plan() const { return *maker_->plan(); }
  // True from Start until Close. The state that Check makes is never started.
  bool is_open() const { return has_started_ && !own_state().closed(); }
  // The channel that the supervisor works. It does not keep the connection open.
  std::shared_ptr<grpc::Channel> supervised_channel() const { return channel_.lock(); }
  // It shows any connection that a call has reached.
  const PublishedState& published() const;
  // With any warning about the port.
  Diagnosis diagnosis() const;
  Connection::Counters counters() const;

  // The rest is for calls.
  std::shared_ptr<grpc::Channel> user_channel() const { return user_channel_->lock(); }
  // Null unless the plan is a shared one.
  const MemberState* member() const { return member_.get(); }
  // True if this is a member whose own first wait has run out, so that its calls no longer wait.
  bool HasSpentOwnBudget() const;
  CallList& calls() const { return *calls_; }
  SupervisorRunner& runner() const { return *runner_; }
  ChannelSockets& sockets() const { return runner_->hand_off()->sockets(); }
  // Whether a waiting call must be kept from gRPC, which would send it as soon as it connects.
  bool holds_calls() const { return plan().calls_need_ready() || maker_->has_interceptors(); }
  bool IsInOnConnect() const { return on_connect_.IsRunningOnThisThread(); }
  // Why calls wait.
  Diagnosis Failure() const;

 private:
  OnConnectRunner::Function BindOnConnect(decltype(Options::on_connect) function);
  const PublishedState& own_state() const { return member_ ? *member_ : runner_->state(); }
  void BeginClosingConnection();

  const std::shared_ptr<const ChannelMaker> maker_;
  const std::shared_ptr<SupervisorRunner> runner_;
  const std::shared_ptr<CallList> calls_;
  const std::unique_ptr<MemberState> member_;
  // Every member's channel is made with these. Null unless the plan is a shared one.
  std::shared_ptr<const grpc::ChannelArguments> shared_arguments_;
  Job share_;  // only the thread that makes this, and then the one that closes it, touch it
  // These two do not change once Start has been called. The first is the channel that the
  // supervisor works. The second is the program's pointer, which keeps the connection open.
  std::weak_ptr<grpc::Channel> channel_;
  const std::shared_ptr<std::weak_ptr<grpc::Channel>> user_channel_ =
      std::make_shared<std::weak_ptr<grpc::Channel>>();
  OnConnectRunner on_connect_;
  std::atomic<bool> has_started_ = false;
};

// Lets go of a channel. If it is in mid-connect, that is left to end first.
void DropChannel(std::shared_ptr<grpc::Channel> channel);
// Null for a plain channel.
std::shared_ptr<ConnectionState> StateOfChannel(
    const std::shared_ptr<grpc::ChannelInterface>& channel);
// Those of redial's that the program still holds, the oldest first.
std::vector<std::shared_ptr<grpc::Channel>> AllChannels();

}  // namespace redial::internal

#endif  // REDIAL_GRPC_CONNECTION_STATE_H_
