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

// The implementation behind redial::Connection, the public handle. It holds one gRPC channel's
// calls, and the supervisor that connects and reconnects the channel. Thread-safe.
//
// Several channels can share one network connection (Plan::is_shared). Each such channel, called a
// member, has its own ConnectionState, but uses the first member's supervisor and CallList.
class ConnectionState : public std::enable_shared_from_this<ConnectionState> {
 public:
  // Only the log settings and the callbacks are taken from `options`. The timeout for the first
  // connection counts from `began`.
  ConnectionState(std::shared_ptr<const ChannelMaker> maker, const Options& options, Time began);
  // Constructs the state of a channel that joins the connection of `first`. Do not call Start() on
  // it.
  ConnectionState(const ConnectionState& first, std::function<InterceptorFactories()> interceptors);

  // Makes the channel. The connection lasts until Close() is called, or until every copy of the
  // returned pointer and every call made on the channel have been destroyed.
  absl::StatusOr<std::shared_ptr<grpc::Channel>> MakeChannel();
  void Start();
  // Stores `share`, a reference to the SharedConnection that this channel uses, until this channel
  // is closed. When the last channel drops its reference, ~SharedConnection() calls
  // CloseConnection().
  void HoldUntilClosed(Job share);
  // Wakes the threads that are waiting for this channel to be ready, and fails its calls that are
  // waiting for a connection. Also stops the supervisor, unless the connection is a shared one.
  void BeginClose();
  // Like BeginClose(), and then waits briefly for queued log events to reach the logger and the
  // user's on_event callback. The time limit counts from `began`, when the caller began closing.
  void Close(Time began = Now());
  // Stops the supervisor, and so closes the connection for every channel that shares it.
  void CloseConnection(Time began);

  const std::shared_ptr<const ChannelMaker>& maker() const { return maker_; }
  const Plan& plan() const { return *maker_->plan(); }
  // True from Start() until Close(). Always false for the state that redial::Check() makes, which
  // is never started.
  bool is_open() const { return has_started_ && !own_state().closed(); }
  // Returns the channel that the supervisor watches and reconnects. Holding this pointer does not
  // keep the connection open.
  std::shared_ptr<grpc::Channel> supervised_channel() const { return channel_.lock(); }
  // Returns the connection's state, as last reported by the supervisor on the event loop. gRPC can
  // connect and complete a call before the supervisor notices. So if the channel is READY, this
  // method first waits for the supervisor to catch up. Otherwise a program whose call had just
  // succeeded could be told that there is no connection yet.
  const PublishedState& published() const;
  // Returns the current diagnosis. It includes a warning if several local processes are listening
  // on the server's port.
  Diagnosis diagnosis() const;
  Connection::Counters counters() const;

  // The remaining public methods are for the interceptor that handles each call.
  std::shared_ptr<grpc::Channel> user_channel() const { return user_channel_->lock(); }
  // Null unless channels can share this connection (Plan::is_shared).
  const MemberState* member() const { return member_.get(); }
  // A channel that joins a shared connection before the connection is ready gets a timeout of its
  // own (see FirstWait). Returns true if this channel has such a timeout and it has expired. A new
  // call on this channel then fails after one failed connection attempt, unless the call uses
  // wait_for_ready.
  bool HasSpentOwnBudget() const;
  CallList& calls() const { return *calls_; }
  SupervisorRunner& runner() const { return *runner_; }
  ChannelSockets& sockets() const { return runner_->hand_off()->sockets(); }
  // Whether a call that finds no connection must be held back in redial's interceptor instead of
  // being queued in gRPC. gRPC would send a queued call as soon as it connects, before on_connect
  // or the health check has finished. Calls are also held back if the user has interceptors.
  bool holds_calls() const { return plan().calls_need_ready() || maker_->has_interceptors(); }
  bool IsInOnConnect() const { return on_connect_.IsRunningOnThisThread(); }
  // Returns the diagnosis to give to a call that failed while waiting for a connection.
  Diagnosis Failure() const;

 private:
  OnConnectRunner::Function BindOnConnect(decltype(Options::on_connect) function);
  const PublishedState& own_state() const { return member_ ? *member_ : runner_->state(); }
  void BeginClosingConnection();

  const std::shared_ptr<const ChannelMaker> maker_;
  const std::shared_ptr<SupervisorRunner> runner_;
  const std::shared_ptr<CallList> calls_;
  const std::unique_ptr<MemberState> member_;
  // The arguments of every channel that shares this connection. Null unless channels can share this
  // connection (Plan::is_shared).
  std::shared_ptr<const grpc::ChannelArguments> shared_arguments_;
  // A reference that keeps a shared connection open until this channel is closed. It needs no lock:
  // only the thread that creates this object touches it, and later the thread that closes it.
  Job share_;
  // The channel that the supervisor watches and reconnects. A shared_ptr obtained from `channel_`
  // does not keep the connection open. Constant after Start().
  std::weak_ptr<grpc::Channel> channel_;
  // The pointer that MakeChannel() gave the program. A shared_ptr obtained from this weak_ptr does
  // keep the connection open. The weak_ptr is on the heap so that the on_connect callback can
  // capture it before the channel exists. Constant after Start().
  const std::shared_ptr<std::weak_ptr<grpc::Channel>> user_channel_ =
      std::make_shared<std::weak_ptr<grpc::Channel>>();
  OnConnectRunner on_connect_;
  std::atomic<bool> has_started_ = false;
};

// Releases a reference to `channel`. If the channel is connecting, the reference is kept until that
// ends (see Retire() in compat/queue.h).
void DropChannel(std::shared_ptr<grpc::Channel> channel);
// Returns the state behind `channel`, or null if redial did not make the channel.
std::shared_ptr<ConnectionState> StateOfChannel(
    const std::shared_ptr<grpc::ChannelInterface>& channel);
// Returns the channels made by redial that the program still holds, oldest first.
std::vector<std::shared_ptr<grpc::Channel>> AllChannels();

}  // namespace redial::internal

#endif  // REDIAL_GRPC_CONNECTION_STATE_H_
