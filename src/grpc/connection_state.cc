#include "grpc/connection_state.h"

#include <list>

#include <grpcpp/channel.h>

#include "grpc/call_gate.h"
#include "grpc/channel_driver.h"
#include "grpc/compat/queue.h"
#include "route/text.h"
#include "runtime/process.h"

namespace redial::internal {
namespace {

// The deleter of the channel pointers given to the user: it closes the connection when the last of
// them goes. redial's own calls hold the underlying channel instead, so they cannot keep an
// abandoned connection alive.
struct Ownership {
  using List = std::list<std::weak_ptr<grpc::Channel>>;

  static List& All() {
    static auto* const kAll = new List;
    return *kAll;
  }

  // Runs when the user's last pointer to the channel is destroyed.
  void operator()(void* /*unused*/) {
    // A forked child lacks the gRPC threads that would shut the channel down, so leak it.
    if (Forked()) return void(new Ownership(*this));  // NOLINT(*NewDeleteLeaks)
    {
      const MutexLock lock(mutex);
      All().erase(place);
    }
    Ownership ended = std::move(*this);
    ended.state->Close();
    DropChannel(std::move(ended.channel));
  }

  // Guards the list that All() returns.
  static inline Mutex mutex;
  std::shared_ptr<ConnectionState> state;
  std::shared_ptr<grpc::Channel> channel;
  List::iterator place;
};

// Returns the time limit (FirstWait) that a channel gets when it joins a shared connection that is
// not ready yet. Returns nullopt if the connection is already ready.
std::optional<FirstWait> BeginFirstWait(const Report& report, absl::Duration timeout) {
  if (report.ready) return std::nullopt;
  const Time now = Now();
  return FirstWait{now, now + timeout, report.times_ready};
}

}  // namespace

void DropChannel(std::shared_ptr<grpc::Channel> channel) {
  if (channel->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_CONNECTING)
    Retire(std::move(channel));
}

std::shared_ptr<ConnectionState> StateOfChannel(
    const std::shared_ptr<grpc::ChannelInterface>& channel) {
  const auto* const ownership = std::get_deleter<Ownership>(channel);
  return ownership != nullptr ? ownership->state : nullptr;
}

std::vector<std::shared_ptr<grpc::Channel>> AllChannels() {
  std::vector<std::shared_ptr<grpc::Channel>> channels;
  if (Forked()) return channels;
  const MutexLock lock(Ownership::mutex);
  for (const std::weak_ptr<grpc::Channel>& one : Ownership::All()) {
    if (std::shared_ptr<grpc::Channel> alive = one.lock()) channels.push_back(std::move(alive));
  }
  return channels;
}

ConnectionState::ConnectionState(std::shared_ptr<const ChannelMaker> maker, const Options& options,
                                 Time began)
    : maker_(std::move(maker)),
      runner_(
          std::make_shared<SupervisorRunner>(maker_->plan(), options.log, options.on_event, began)),
      calls_(std::make_shared<CallList>(maker_->plan(), runner_)),
      member_(plan().is_shared ? std::make_unique<MemberState>(runner_->state(), std::nullopt)
                               : nullptr),
      on_connect_(BindOnConnect(options.on_connect)) {
  if (!plan().is_shared) return;
  shared_arguments_ =
      std::make_shared<const grpc::ChannelArguments>(maker_->MakeArgumentsFor(runner_->hand_off()));
}

ConnectionState::ConnectionState(const ConnectionState& first,
                                 std::function<InterceptorFactories()> interceptors)
    : maker_(interceptors ? first.maker_->WithInterceptors(std::move(interceptors)) : first.maker_),
      runner_(first.runner_),
      calls_(first.calls_),
      member_(std::make_unique<MemberState>(
          runner_->state(), BeginFirstWait(runner_->state().report(), plan().settings.timeout))),
      shared_arguments_(first.shared_arguments_),
      channel_(first.channel_),
      on_connect_(nullptr),
      has_started_(true) {}

OnConnectRunner::Function ConnectionState::BindOnConnect(decltype(Options::on_connect) function) {
  if (!function) return nullptr;
  return [function = std::move(function), channel = user_channel_] {
    const std::shared_ptr<grpc::Channel> held = channel->lock();
    return held ? function(held) : absl::CancelledError("the connection is closed");
  };
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> ConnectionState::MakeChannel() try {
  const auto make = [this](const grpc::ChannelArguments& arguments) {
    return maker_->MakeChannel(arguments, MakeCallGate(shared_from_this()), MakeCallExplainer());
  };
  const std::shared_ptr<grpc::Channel> channel =
      shared_arguments_ ? make(*shared_arguments_)
                        : make(maker_->MakeArgumentsFor(runner_->hand_off()));
  if (channel->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_IDLE)
    return maker_->ExplainLameChannel();
  const MutexLock lock(Ownership::mutex);
  const auto place = Ownership::All().emplace(Ownership::All().end());
  // The program's pointers to the channel get their own reference count, that of `ownership`. When
  // the last of them is destroyed, the deleter closes the connection.
  const std::shared_ptr<void> ownership(nullptr, Ownership{shared_from_this(), channel, place});
  // Use the aliasing constructor, which leaves enable_shared_from_this alone. Otherwise gRPC's own
  // calls of shared_from_this() on the channel could share `ownership` and keep the connection
  // open.
  const std::shared_ptr<grpc::Channel> user_channel(ownership, channel.get());
  *place = user_channel;
  *user_channel_ = user_channel;
  if (!has_started_) {
    channel_ = channel;
    calls_->SetChannel([weak = std::weak_ptr(channel)] { return StateOf(weak); });
  }
  return user_channel;
} catch (const std::exception& error) {
  return absl::InvalidArgumentError("interceptors threw an exception: " + Printable(error.what()));
} catch (...) {
  return absl::InvalidArgumentError("interceptors threw an exception");
}

void ConnectionState::Start() {
  // The `on_report` callback holds `self`, which keeps `calls_` and `on_connect_` alive for as long
  // as the ChannelDriver refers to them.
  runner_->Start(
      {std::make_shared<ChannelDriver>(maker_->plan(), channel_, sockets().shared_from_this(),
                                       *calls_, on_connect_),
       maker_, maker_->certificates(),
       [self = shared_from_this()](const Report& report) { self->calls_->OnReport(report); },
       [calls = calls_] { return calls->counts(); }});
  has_started_ = true;
}

void ConnectionState::HoldUntilClosed(Job share) { share_ = std::move(share); }

void ConnectionState::BeginClose() {
  if (Forked()) return;
  published();
  if (!member_) return BeginClosingConnection();
  if (!member_->Leave()) return;
  calls_->NoteMemberLeft(*member_);
  share_.reset();
}

void ConnectionState::Close(Time began) {
  BeginClose();
  if (!member_) CloseConnection(began);
}

void ConnectionState::BeginClosingConnection() {
  runner_->BeginClose();
  calls_->OnReport(runner_->state().report());
}

void ConnectionState::CloseConnection(Time began) {
  if (Forked()) return;
  BeginClosingConnection();
  on_connect_.Close();
  runner_->FinishClose(began);
}

const PublishedState& ConnectionState::published() const {
  if (!Forked() && StateOf(channel_) == ChannelState::kReady) runner_->CatchUp();
  return own_state();
}

Diagnosis ConnectionState::diagnosis() const { return DiagnoseWithPort(published()); }

bool ConnectionState::HasSpentOwnBudget() const {
  if (!member_ || !member_->has_first_wait()) return false;
  const Report report = runner_->state().report();
  const FirstWait* const wait = member_->FirstWaitUnder(report);
  return wait != nullptr && wait->IsSpent(report, Now());
}

Connection::Counters ConnectionState::counters() const {
  published();
  const Counters all = runner_->counters(calls_->counts());
  return {all.attempts,     all.connections,          all.outages,      all.downtime,
          all.calls.waited, all.calls.failed_waiting, all.calls.waiting};
}

Diagnosis ConnectionState::Failure() const {
  const PublishedState& state = own_state();
  return state.ToFailure(state.report());
}

}  // namespace redial::internal
