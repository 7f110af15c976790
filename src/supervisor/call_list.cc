#include "supervisor/call_list.h"

#include <map>
#include <set>

#include "runtime/workers.h"

namespace redial::internal {
namespace {

// The interval between runs of Sweep(), which looks for calls that gRPC has queued after losing a
// connection. gRPC fails a call that was on a closed socket within this time, so a call that is
// still outstanding at the next sweep must be in gRPC's queue.
constexpr absl::Duration kSweepEvery = absl::Milliseconds(50);
// The interval between sweeps if the on_connect or follow_health option is set. Calls must then
// wait for the callback or the health check, but gRPC sends its queued calls as soon as it
// connects. So redial does not reconnect until Sweep() has found those calls and cancelled them.
// Sweeping more often lets redial reconnect sooner.
constexpr absl::Duration kSweepBeforeOnConnectEvery = absl::Milliseconds(10);
constexpr absl::Duration kWarnAtMostEvery = absl::Milliseconds(500);

absl::StatusCode CodeOfEnding(const Diagnosis& why) {
  return why.stopped == StopReason::kClosed ? absl::StatusCode::kCancelled
                                            : absl::StatusCode::kUnavailable;
}

std::shared_ptr<const Diagnosis> CouldNotBeHeldBack(const Plan& plan) {
  Diagnosis why;
  why.target = plan.target.text;
  why.cause = Cause::kClosedByPeer;
  why.hint =
      "The connection ended as this call began, and the call could not be kept until the next "
      "connection is ready for it. The call may have reached the server.";
  return std::make_shared<const Diagnosis>(std::move(why));
}

}  // namespace

// Collects the actions on calls (cancelling, failing, releasing) that are decided under the list's
// lock. CarryOut() performs them after the lock has been released.
struct CallList::DeferredActions {
  void Cancel(Call& call, absl::StatusCode code, const char* message) {
    cancellations.push_back(call.PrepareToCancel(code, message));
  }

  void End(Call& call, std::shared_ptr<const Diagnosis> why) {
    const absl::StatusCode code = CodeOfEnding(*why);
    call.ending_ = std::move(why);
    if (!call.held_) return Cancel(call, code, kEndedWhileWaiting);
    tasks.emplace_back([held = call.held_, code] { held->End(code, kEndedWhileWaiting); });
  }

  void Release(Call& call) {
    tasks.emplace_back([held = std::exchange(call.held_, nullptr)] { held->Release(); });
  }

  void Cut(Call& call) {
    call.stage_ = Stage::kCut;
    Cancel(call, absl::StatusCode::kUnavailable, kStreamRemoved);
  }

  void CarryOut() {
    for (Task& task : tasks) Workers::ForCalls().RunEvenIfStarved(std::move(task));
    for (const Task& cancel : cancellations) cancel();
  }

  std::vector<Task> cancellations;
  // These run the user's interceptors, so they are given to worker threads.
  std::vector<Task> tasks;
  // One diagnosis for each channel, shared by all of its calls that are being failed because their
  // wait for a connection has reached its limit.
  std::map<const MemberState*, std::shared_ptr<const Diagnosis>> diagnoses;
  bool has_stranded_calls = false;
};

void CallList::Add(Call& call, const Terms& terms,
                   const std::function<std::shared_ptr<HeldBatches>()>& hold) {
  // times_used() goes up whenever the channel connects, or may have. Read it before the channel's
  // state, so that a connection made between the two reads shows as a change in the count.
  const int64_t uses = sockets_.times_used();
  const int64_t latest_socket = sockets_.latest();
  // Several grpc::Channels can share one connection. redial connects only the first of them, whose
  // state channel_state_() returns. Each later channel reports IDLE until its own first call, even
  // if the connection is up. So on a shared connection, check the first channel's state too.
  const bool connected = call.channel_state() == ChannelState::kReady ||
                         (terms.member != nullptr && channel_state_() == ChannelState::kReady);

  MutexLock lock(mutex_);
  call.place_ = calls_.insert(calls_.end(), &call);
  call.terms_ = terms;
  call.first_socket_ =
      latest_socket +
      (connected || sockets_.has_unproven() || sockets_.times_used() != uses ? 0 : 1);
  const Admission admission = AdmissionOf(call);
  if (connected && admission == Admission::kOpen) return;
  if (connected && !hold && admission != Admission::kEnded) return SweepLater();

  call.wait_.number = latest_number_ + 1;
  const bool is_too_late = HasWaitedEnough(call);
  if (is_too_late && (!call.IsLeftToGrpc() || connected || admission == Admission::kEnded)) {
    DeferredActions actions;
    actions.End(call, Diagnose(call));
    call.stage_ = Stage::kRefused;
    lock.Unlock();
    return actions.CarryOut();
  }
  ++calls_waited_;
  CountAsWaiting(call, Stage::kWaiting, uses);
  if (terms.patience == Patience::kBudget) {
    call.wait_.method_to_warn_of = call.method();
    if (!next_warning_) WarnOfHeldCallsAt(call.wait_.since + kWarnOfHeldCallAfter);
  }
  if (hold && !is_too_late) {
    call.held_ = hold();
    has_new_held_ = true;
  }
  SweepLater();
  lock.Unlock();
  runner_->Nudge();
}

CallList::Outcome CallList::Remove(Call& call, bool failed) {
  // A call must not be reported as unsent if the channel connected, however briefly. A current
  // connection shows in the channel's state. A past one shows in `sockets_`, which records it when
  // gRPC asks for a new socket. Read the state first, so that a connection that ends between the
  // two reads is not missed by both.
  const ChannelState state = failed ? call.channel_state() : ChannelState::kReady;
  const MutexLock lock(mutex_);
  calls_.erase(call.place_);
  const bool was_refused = call.stage_ == Stage::kRefused;
  Outcome outcome{was_refused, was_refused, call.ending_, call.first_socket_};
  if (failed && (call.stage_ == Stage::kWaiting || call.stage_ == Stage::kStranded)) {
    const bool unproven = sockets_.has_unproven();
    const bool cannot_have_connected =
        !unproven || state == ChannelState::kFailed || !sockets_.UnprovenPeerHasSpoken();
    const bool kept_from_grpc = call.held_ && call.held_->ended();
    outcome.waiting = kept_from_grpc || (!MayBeSending(state) &&
                                         call.wait_.times_sockets_used == sockets_.times_used());
    // If gRPC opens its own sockets (`supplies_sockets` is false), a connection can open and close
    // without redial noticing. Then only a call that was held back from gRPC is known not to have
    // been sent.
    outcome.never_sent = kept_from_grpc || (outcome.waiting && call.stage_ == Stage::kWaiting &&
                                            plan_->supplies_sockets && cannot_have_connected);
    if (outcome.waiting) ++calls_failed_waiting_;
  }
  return outcome;
}

void CallList::NoteFailedWrite(Call& call) {
  const MutexLock lock(mutex_);
  call.write_failed_ = true;
  SweepLater();
}

void CallList::OnReport(const Report& report) {
  MutexLock lock(mutex_);
  if (report_.admission == Admission::kEnded) return;
  const bool is_news =
      std::exchange(has_new_held_, false) || report.admission != report_.admission ||
      !(report.cutoffs == report_.cutoffs) || report.connections != report_.connections;
  report_ = report;
  if (!is_news || calls_.empty()) return;
  lock.Unlock();
  Review();
}

void CallList::NoteMemberLeft(const MemberState& member) {
  DeferredActions actions;
  MutexLock lock(mutex_);
  for (Call* const call : calls_) {
    if (call->terms_.member == &member) Review(*call, actions);
  }
  lock.Unlock();
  actions.CarryOut();
}

Demand CallList::ReadDemand() {
  const MutexLock lock(mutex_);
  Demand demand;
  demand.latest_call = latest_number_;
  const bool may_have_impatient = latest_impatient_number_ > report_.cutoffs.one_attempt;
  for (const Call* call : calls_) {
    if (!IsWaiting(*call)) continue;
    demand.has_calls = true;
    demand.has_impatient_calls =
        call->terms_.patience == Patience::kOneAttempt && !HasWaitedEnough(*call);
    if (demand.has_impatient_calls || !may_have_impatient) break;
  }
  return demand;
}

bool CallList::IsClearToConnect() {
  if (!plan_->calls_need_ready()) return true;
  // gRPC sends its queued calls as soon as it connects, before on_connect or the health check has
  // run. So reconnecting is put off until Sweep() has cancelled those calls. The exception is while
  // an old connection is draining. Sweep() cannot then tell queued calls from running calls, and
  // cancels neither, so redial reconnects at once and accepts that a queued call may be sent early.
  const bool is_draining = MayBeSending(channel_state_()) || sockets_.AnyUsedHasPeer();
  const MutexLock lock(mutex_);
  // This method is called only when there is no connection. If `report_` still says that calls may
  // proceed (kOpen), it is out of date, so wait for the next report. Reconnecting now would let new
  // calls through before on_connect or the health check had finished.
  if (report_.admission == Admission::kOpen) return false;
  const auto may_be_queued = [](const Call* call) {
    return !call->held_ && !call->ending_ && call->stage_ != Stage::kCut && !call->heard &&
           call->step != 0 && !call->terms_.may_retry;
  };
  if (is_draining || std::none_of(calls_.begin(), calls_.end(), may_be_queued)) return true;
  SweepLater();
  return false;
}

CallCounts CallList::counts() {
  const MutexLock lock(mutex_);
  int64_t waiting = 0;
  for (const Call* call : calls_) waiting += IsWaiting(*call) ? 1 : 0;
  return {waiting, calls_waited_, calls_failed_waiting_};
}

// A channel can connect, receive a GOAWAY and return to IDLE before redial sees it READY. The
// connection then goes on carrying calls while it drains. So an IDLE channel may be sending if
// redial does not know whether the latest handshake succeeded (has_unproven()).
bool CallList::MayBeSending(ChannelState state) const {
  return state == ChannelState::kReady || (state == ChannelState::kIdle && sockets_.has_unproven());
}

bool CallList::AllSocketsHaveClosed(ChannelState state) const {
  return !MayBeSending(state) && !sockets_.AnyUsedIsOpen();
}

bool CallList::IsWaiting(const Call& call) const {
  if (call.ending_) return false;
  if (call.held_) return !call.held_->ended();
  return (call.stage_ == Stage::kWaiting || call.stage_ == Stage::kStranded) &&
         call.wait_.times_sockets_used == sockets_.times_used();
}

bool CallList::HasWaitedEnough(const Call& call) const {
  if (AdmissionOf(call) == Admission::kEnded || !call.terms_.patience) return true;
  if (const FirstWait* const own = OwnBudgetOf(call)) return own->IsSpent(report_, Now());
  return report_.cutoffs.Ends(*call.terms_.patience, call.wait_.number);
}

Admission CallList::AdmissionOf(const Call& call) const {
  const MemberState* const member = call.terms_.member;
  return member != nullptr && member->has_left() ? Admission::kEnded : report_.admission;
}

const FirstWait* CallList::OwnBudgetOf(const Call& call) const {
  const Terms& terms = call.terms_;
  if (terms.member == nullptr || terms.patience != Patience::kBudget) return nullptr;
  return terms.member->FirstWaitUnder(report_);
}

void CallList::CountAsWaiting(Call& call, Stage stage, int64_t uses) {
  call.stage_ = stage;
  call.wait_.times_sockets_used = uses;
  call.wait_.since = Now();
  call.wait_.number = ++latest_number_;
  if (call.terms_.patience == Patience::kOneAttempt) latest_impatient_number_ = call.wait_.number;
}

std::shared_ptr<const Diagnosis> CallList::Diagnose(const Call& call) const {
  const MemberState* const member = call.terms_.member;
  return std::make_shared<const Diagnosis>(
      runner_->state().ToFailure(member != nullptr ? member->Adjust(report_) : report_));
}

void CallList::Review() {
  DeferredActions actions;
  MutexLock lock(mutex_);
  for (Call* const call : calls_) Review(*call, actions);
  if (report_.admission != Admission::kOpen) SweepLater();
  lock.Unlock();
  actions.CarryOut();
}

void CallList::Review(Call& call, DeferredActions& actions) {
  if (call.heard || !IsWaiting(call)) return;
  const Admission admission = AdmissionOf(call);
  if (admission == Admission::kOpen) {
    if (!call.held_) return;
    call.stage_ = Stage::kWithGrpc;
    return actions.Release(call);
  }
  if (!HasWaitedEnough(call)) {
    // If the call's channel has its own timeout (a FirstWait), the supervisor sends no report when
    // that expires, so a timer must check again.
    if (OwnBudgetOf(call) != nullptr) SweepLater();
    return;
  }
  const ChannelState state = call.channel_state();
  if (!call.held_ && MayBeSending(state)) return;
  // gRPC applies a retry policy only to failures of its own, so let gRPC fail a call that has such
  // a policy. The exception is a READY channel whose health check or on_connect callback has not
  // succeeded. gRPC would send the call on that channel, so redial fails the call below.
  if (call.IsLeftToGrpc() && admission != Admission::kEnded && state != ChannelState::kReady) {
    call.wait_.times_sockets_used = sockets_.times_used();
    if (call.held_) actions.Release(call);
    return;
  }
  std::shared_ptr<const Diagnosis>& why = actions.diagnoses[call.terms_.member];
  if (!why) why = Diagnose(call);
  actions.End(call, why);
}

bool CallList::Call::IsStuck(bool has_lost_connection) {
  const std::optional<int64_t> before = std::exchange(step_at_last_sweep_, std::nullopt);
  const int64_t outstanding = step;
  if (!has_lost_connection || outstanding == 0) return false;
  step_at_last_sweep_ = outstanding;
  return before == outstanding;
}

void CallList::Sweep() {
  const ChannelState state = channel_state_();
  const Connectivity now{MayBeSending(state), AllSocketsHaveClosed(state)};
  DeferredActions actions;
  MutexLock lock(mutex_);
  next_sweep_.reset();
  for (Call* const call : calls_) {
    Sweep(*call, now, actions);
    Review(*call, actions);
  }
  lock.Unlock();
  actions.CarryOut();
  if (actions.has_stranded_calls) runner_->Nudge();
}

void CallList::Sweep(Call& call, const Connectivity& now, DeferredActions& actions) {
  const bool is_with_grpc = !call.ending_ && !call.held_ && call.stage_ != Stage::kCut;
  if (!is_with_grpc) return;
  if (call.write_failed_) return CutIfStuckAfterFailedWrite(call, now, actions);
  if (call.heard || report_.admission == Admission::kOpen) return;
  if (!FindOutIfWaiting(call, now, actions)) return SweepLater();
  EndIfUnsafeToSend(call, actions);
}

void CallList::CutIfStuckAfterFailedWrite(Call& call, const Connectivity& now,
                                          DeferredActions& actions) {
  const bool has_lost_connection = !now.may_be_sending || sockets_.latest() > call.first_socket_;
  call.IsStuck(has_lost_connection) ? actions.Cut(call) : SweepLater();
}

bool CallList::FindOutIfWaiting(Call& call, const Connectivity& now, DeferredActions& actions) {
  if (!now.may_be_sending && IsWaiting(call)) return true;
  if (!call.IsStuck(now.all_sockets_have_closed)) return false;
  call.step_at_last_sweep_.reset();
  const bool has_waited_before = call.wait_.number != 0;
  if (!has_waited_before) ++calls_waited_;
  CountAsWaiting(call, Stage::kStranded, sockets_.times_used());
  actions.has_stranded_calls = true;
  return true;
}

void CallList::EndIfUnsafeToSend(Call& call, DeferredActions& actions) {
  // The call has no connection, and gRPC has queued it for the next one. If the call is a stream
  // that wrote messages before its connection was lost, gRPC will send those messages again. A bug
  // in gRPC can lose a write that is outstanding during that replay. So cancel such a stream if a
  // write is outstanding now, and otherwise check again later.
  if (call.has_written && call.is_writing) return actions.Cut(call);
  if (call.has_written) SweepLater();
  // If calls must wait for on_connect or the health check, fail this call. gRPC has already queued
  // it, and would send it as soon as the channel connected, which is too early.
  if (plan_->calls_need_ready() && !call.terms_.may_retry)
    actions.End(call, CouldNotBeHeldBack(*plan_));
}

void CallList::SweepLater() {
  if (next_sweep_) return;
  const absl::Duration delay = plan_->calls_need_ready() ? kSweepBeforeOnConnectEvery : kSweepEvery;
  next_sweep_ = RunAt(Now() + delay, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->Sweep();
  });
}

void CallList::WarnOfHeldCalls() {
  const Time now = Now();
  std::set<std::string> methods;
  Time next = kNever;
  MutexLock lock(mutex_);
  for (Call* const call : calls_) {
    if (call->wait_.method_to_warn_of.empty() || !IsWaiting(*call)) continue;
    const Time due = call->wait_.since + kWarnOfHeldCallAfter;
    if (due <= now) methods.insert(std::exchange(call->wait_.method_to_warn_of, ""));
    if (due > now) next = std::min(next, due);
  }
  next_warning_.reset();
  if (next != kNever) WarnOfHeldCallsAt(std::max(next, now + kWarnAtMostEvery));
  lock.Unlock();
  for (const std::string& method : methods) runner_->WarnOnce(HeldCallWarning(*plan_, method));
}

void CallList::WarnOfHeldCallsAt(Time time) {
  next_warning_ = RunAt(time, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->WarnOfHeldCalls();
  });
}

}  // namespace redial::internal
