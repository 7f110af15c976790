#include "supervisor/supervisor.h"

#include <grpcpp/channel.h>

#include "diagnosis/cause.h"
#include "diagnosis/listeners.h"
#include "diagnosis/status.h"
#include "runtime/grpc_queue.h"
#include "runtime/process.h"

namespace redial::internal {
namespace {

using Action = Schedule::Action;
using Failure = Schedule::Failure;
using Outcome = Inquiry::Outcome;

int local_pollers = 0;

Schedule::Limits LimitsOf(const Plan& plan) {
  const Options& options = plan.options;
  Schedule::Limits limits;
  limits.backoff = options.backoff;
  limits.timeout = options.timeout;
  limits.outage_timeout = options.outage_timeout;
  limits.attempt_timeout = options.attempt_timeout;
  limits.max_attempts = options.max_attempts;
  limits.stop_when_incurable = options.stop_on_tls_error;
  limits.can_peek =
      plan.route.local && !plan.route.opaque && plan.target.kind != Target::Kind::kUnix;
  return limits;
}

bool RefusedLocally(const Plan& plan, const Diagnosis& failure) {
  return plan.route.local &&
         (failure.cause == Cause::kRefused || failure.cause == Cause::kBoundElsewhere);
}

}  // namespace

Supervisor::Supervisor(std::shared_ptr<const Plan> plan, std::shared_ptr<EventLog> log, Time began,
                       OnSettled on_settled)
    : plan_(std::move(plan)),
      log_(std::move(log)),
      peer_finder_(plan_->route),
      on_settled_(std::move(on_settled)),
      schedule_(LimitsOf(*plan_), began, FreshSeed()),
      board_(plan_->target.text, schedule_.began()),
      narrator_(*plan_, schedule_, log_),
      inquiry_(
          plan_, [this](Outcome outcome) { OnOutcome(outcome); }, [this] { Advance(); }) {}

void Supervisor::Start(const std::shared_ptr<grpc::Channel>& channel) {
  channel_ = channel;
  Dispatch([self = shared_from_this()] {
    self->Advance();
    self->Watch();
    self->Advance();
  });
}

void Supervisor::Close() {
  if (Forked()) return;
  if (!OnOwnThread()) {
    const std::lock_guard wait_for_announcement(announcing_);
  }
  if (board_.Close()) Post([self = shared_from_this()] { self->Stop(); });
  log_->Finish();
}

template <typename Step>
void Supervisor::OnLoop(Step step) {
  Post([self = shared_from_this(), step = std::move(step)]() mutable {
    step();
    self->Advance();
  });
}

void Supervisor::Hold(Waiter waiter) {
  OnLoop([this, waiter = std::move(waiter)]() mutable {
    Refresh();  // the call may have seen the loss before the watch did
    waiting_.Add(std::move(waiter));
    if (board_.closed()) return waiting_.ReleaseAll(grpc::StatusCode::CANCELLED);
    if (connected_) return waiting_.ReleaseAll(grpc::StatusCode::OK);
    if (schedule_.gave_up()) return waiting_.ReleaseAll(grpc::StatusCode::UNAVAILABLE);
    schedule_.CallWaiting(Now());
  });
}

void Supervisor::Forget(uint64_t ticket) {
  OnLoop([this, ticket] { waiting_.Remove(ticket); });
}

void Supervisor::CallAnswered() {
  OnLoop([this] { schedule_.CallAnswered(); });
}

Diagnosis Supervisor::diagnosis() const {
  std::unique_lock lock(announcing_);
  Diagnosis diagnosis = board_.diagnosis();
  const std::optional<Address> peer = board_.peer();
  lock.unlock();
  if (peer) diagnosis.warning = SharedPortWarning(*peer);
  return diagnosis;
}

void Supervisor::Advance() {
  if (stopped_) return;
  const Time now = Now();
  for (Action action = schedule_.Next(now); action != Action::kNone; action = schedule_.Next(now)) {
    if (action == Action::kAttempt) {
      Attempt();
    } else if (action == Action::kGiveUp) {
      GiveUp();
    } else if (connected_) {
      continue;  // only the health check is outstanding
    } else if (action == Action::kDiagnose) {
      inquiry_.Diagnose();
    } else if (action == Action::kPeek) {
      peeking_ = true;
      inquiry_.Knock();
    } else {
      // gRPC can try the other addresses while this one stays silent.
      if (inquiry_.knock_unanswered() && !dialled_) Dial();
      if (inquiry_.Review()) Report();
    }
  }
  timer_.Set(schedule_.wake_time(), [this] { Advance(); });
}

void Supervisor::Stop() {
  stopped_ = true;
  timer_.Cancel();
  inquiry_.Reset();
  health_.reset();
  SetPollingLocally(false);
  waiting_.ReleaseAll(grpc::StatusCode::CANCELLED);
  on_settled_ = nullptr;
}

// gRPC is left idle until a knock finds an open port. A knock is far cheaper than a dial, says why
// it failed, and never sets off the backoff of gRPC's resolver, which cannot be reset.
void Supervisor::Attempt() {
  dialled_ = peeking_ = false;
  board_.SetAttempts(schedule_.attempts());
  if (connected_) {
    const std::shared_ptr<grpc::Channel> channel = channel_.lock();
    if (!channel) return;
    if (health_) RecordSilentHealth();
    health_ = std::make_unique<HealthCheck>(plan_, channel, [this](const Health& health) {
      OnHealth(health);
      Advance();
    });
    return;
  }
  if (inquiry_.Review()) Report();
  if (inquiry_.can_knock()) return inquiry_.Knock();
  OnOutcome(Outcome::kOpen);
}

// True if gRPC had already failed, and so will not report another failure.
bool Supervisor::Dial() {
  const std::shared_ptr<grpc::Channel> channel = channel_.lock();
  dialled_ = true;
  if (!channel || channel->GetState(/*try_to_connect=*/true) != GRPC_CHANNEL_TRANSIENT_FAILURE) {
    return false;
  }
  grpc::experimental::ChannelResetConnectionBackoff(channel.get());
  return true;
}

void Supervisor::OnOutcome(Outcome outcome) {
  const Diagnosis& failure = inquiry_.failure();
  switch (outcome) {
    case Outcome::kOpen:
      if (peeking_) return;
      SetPollingLocally(false);
      if (Dial() && failure.cause != Cause::kTimedOut) Fail(Failure::kPresumed);
      return;
    case Outcome::kDeclined:
      dialled_ = false;
      Fail(RefusedLocally(*plan_, failure) ? Failure::kRefusedLocally : Failure::kExplained);
      break;
    case Outcome::kSilent:  // perhaps from a name server that is slower than an attempt
      if (!dialled_ && !peeking_) Dial();
      break;
    case Outcome::kWorks:
      Dial();
      break;
    case Outcome::kFailed:
      if (RefusedLocally(*plan_, failure)) Fail(Failure::kRefusedLocally);
      schedule_.Diagnosed(Now(), IsIncurable(*failure.cause));
      break;
  }
  Report();
}

void Supervisor::OnHealth(const Health& health) {
  health_.reset();
  if (Refresh() != GRPC_CHANNEL_READY) return;
  if (health.kind == Health::Kind::kServing) return OnReady();
  inquiry_.Record(health, peer_finder_.Find());
  Fail(Failure::kExplained);
  Report();
}

void Supervisor::RecordSilentHealth() {
  inquiry_.Record({Health::Kind::kSilent, ""}, peer_finder_.Find());
  Report();
}

void Supervisor::Fail(Failure failure) {
  SetPollingLocally(failure == Failure::kRefusedLocally);
  schedule_.Failed(Now(), failure, local_pollers);
  board_.SetAttempts(schedule_.attempts());
}

void Supervisor::Report() {
  if (published_ != inquiry_.version()) board_.SetFailure(inquiry_.failure());
  published_ = inquiry_.version();
  if (inquiry_.worth_logging()) narrator_.Failed(inquiry_.failure());
}

void Supervisor::GiveUp() {
  if (connected_ && !inquiry_.failure().cause) RecordSilentHealth();
  inquiry_.Conclude(schedule_.pending());
  board_.SetFailure(inquiry_.failure());
  narrator_.GaveUp(inquiry_.failure());
  board_.SetGaveUp(schedule_.stop_reason());
  waiting_.ReleaseAll(grpc::StatusCode::UNAVAILABLE);
  if (on_settled_) std::exchange(on_settled_, nullptr)(ToStatus(board_.diagnosis()));
}

// A watch is always pending: without one, gRPC 1.51 neither connects nor sees a socket close.
void Supervisor::Watch() {
  const grpc_connectivity_state state = Refresh();
  const std::shared_ptr<grpc::Channel> channel = channel_.lock();
  if (stopped_ || !channel) return;
  WatchChannel(*channel, state, [self = shared_from_this(), state, transport = transports_] {
    self->OnLeft(state, transport);
  });
}

// By now the channel may have been through other states, or be back in this one.
void Supervisor::OnLeft(grpc_connectivity_state state, int64_t transport) {
  if (stopped_ || channel_.expired()) return;
  if (state == GRPC_CHANNEL_READY && connected_ && transport == transports_) OnLost();
  const grpc_connectivity_state current = Refresh();
  if (dialled_ && state != GRPC_CHANNEL_READY && transport == transports_ &&
      (current == GRPC_CHANNEL_IDLE || current == GRPC_CHANNEL_TRANSIENT_FAILURE)) {
    Fail(Failure::kUnexplained);
  }
  Watch();
  Advance();
}

grpc_connectivity_state Supervisor::Refresh() {
  const std::shared_ptr<grpc::Channel> channel = channel_.lock();
  if (stopped_ || !channel) return GRPC_CHANNEL_SHUTDOWN;
  const grpc_connectivity_state state = channel->GetState(/*try_to_connect=*/false);
  if (state == GRPC_CHANNEL_READY && !connected_) OnConnected();
  if (state != GRPC_CHANNEL_READY && connected_) OnLost();
  return state;
}

void Supervisor::OnConnected() {
  connected_ = true;
  ++transports_;
  if (!board_.closed()) waiting_.ReleaseAll(grpc::StatusCode::OK);
  inquiry_.Reset();
  SetPollingLocally(false);
  schedule_.Connected(Now());
  if (plan_->options.health_service) return Attempt();
  OnReady();
}

void Supervisor::OnReady() {
  inquiry_.Reset();
  schedule_.Ready(Now());
  const std::lock_guard lock(announcing_);
  board_.SetAttempts(schedule_.attempts());
  board_.SetReady();
  if (on_settled_) std::exchange(on_settled_, nullptr)(absl::OkStatus());
  const std::optional<Address> peer = peer_finder_.Find();
  const std::string address = peer ? peer->ToString() : plan_->target.text;
  board_.SetAddress(address, peer);
  narrator_.Ready(address, peer);
}

void Supervisor::OnLost() {
  connected_ = dialled_ = false;
  health_.reset();
  inquiry_.Reset();
  if (!schedule_.Lost(Now())) return;
  board_.SetOutage(schedule_.began());
  narrator_.NewOutage();
}

void Supervisor::SetPollingLocally(bool polling) {
  local_pollers += static_cast<int>(polling) - static_cast<int>(polling_locally_);
  polling_locally_ = polling;
}

}  // namespace redial::internal
