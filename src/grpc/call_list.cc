#include "grpc/call_list.h"

#include <grpcpp/client_context.h>

#include "grpc/channel_driver.h"
#include "runtime/workers.h"

namespace redial::internal {
namespace {

// A call that was on a socket which has closed ends by itself within this long.
constexpr absl::Duration kLookForStrandedCallsEvery = absl::Milliseconds(50);

grpc::StatusCode CodeOfEnding(const Diagnosis& why) {
  return why.stopped == StopReason::kClosed ? grpc::StatusCode::CANCELLED
                                            : grpc::StatusCode::UNAVAILABLE;
}

void EndInGrpc(grpc_call* call, const Diagnosis& why) {
  grpc_call_cancel_with_status(call, static_cast<grpc_status_code>(CodeOfEnding(why)),
                               kEndedWhileWaiting, nullptr);
}

}  // namespace

void CallList::Add(Call& call, grpc::experimental::ClientRpcInfo& info, Admission waits_through,
                   const std::function<std::shared_ptr<HeldCall>()>& hold) {
  const int64_t uses = sockets_.uses();  // first, so that a connection made meanwhile shows
  const int64_t latest_socket = sockets_.latest();
  const bool connected = info.channel()->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY;
  grpc_call* const c_call = info.client_context()->c_call();
  grpc_call_ref(c_call);

  MutexLock lock(mutex_);
  call.place_ = calls_.insert(calls_.end(), &call);
  call.call_ = c_call;
  call.waits_through_ = waits_through;
  call.first_socket_ =
      latest_socket + (connected || sockets_.has_unproven() || sockets_.uses() != uses ? 0 : 1);
  const Admission admission = report_.admission;
  if (connected && admission == Admission::kOpen) return;
  if (connected && !hold && admission != Admission::kEnded) return SweepLater();
  if (std::max(admission, Admission::kFirstAttempt) > waits_through) {
    const std::shared_ptr<const Diagnosis> why = call.ending_ = Diagnose();
    call.ended_at_start_ = true;
    lock.Unlock();
    return EndInGrpc(c_call, *why);
  }
  call.waited_from_start_ = true;
  CountAsWaiting(call, uses);
  if (hold) call.held_ = hold();
  has_new_held_ = has_new_held_ || hold;
  SweepLater();
  lock.Unlock();
  supervision_->Nudge();
}

CallList::Outcome CallList::Remove(Call& call, bool failed) {
  // The state comes first. If it is past a connection, gRPC has asked for the next, which counts.
  const ChannelState state = failed ? StateOf(channel_) : ChannelState::kReady;
  MutexLock lock(mutex_);
  calls_.erase(call.place_);
  Outcome outcome{call.ended_at_start_, call.ended_at_start_, call.ending_, call.first_socket_};
  if (failed && !call.ended_at_start_ && call.waiting_at_ != Call::kNotWaiting) {
    const bool unproven = sockets_.has_unproven();
    const bool cannot_have_connected =
        !unproven || state == ChannelState::kFailed || !sockets_.UnprovenPeerHasSpoken();
    const bool kept_from_grpc = call.held_ && call.held_->ended();
    outcome.waiting =
        kept_from_grpc || (!MayBeSending(state) && call.waiting_at_ == sockets_.uses());
    // Where gRPC dials for itself, a connection can come and go unseen.
    outcome.never_sent = kept_from_grpc || (outcome.waiting && call.waited_from_start_ &&
                                            hands_off_ && cannot_have_connected);
    if (outcome.waiting) ++calls_failed_waiting_;
  }
  lock.Unlock();
  grpc_call_unref(call.call_);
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
  const bool is_news = std::exchange(has_new_held_, false) ||
                       report.admission != report_.admission ||
                       report.connections != report_.connections;
  report_ = report;
  if (!is_news || calls_.empty()) return;
  lock.Unlock();
  Sweep(/*finds_stranded=*/false);
}

bool CallList::AnyIsWaiting() {
  const MutexLock lock(mutex_);
  return std::any_of(calls_.begin(), calls_.end(), [this](const Call* call) {
    return call->held_ || call->waiting_at_ == sockets_.uses();
  });
}

CallCounts CallList::counts() {
  const MutexLock lock(mutex_);
  const int64_t waiting = std::count_if(calls_.begin(), calls_.end(), [this](const Call* call) {
    return !call->ending_ &&
           (call->held_ ? !call->held_->ended() : call->waiting_at_ == sockets_.uses());
  });
  return {waiting, calls_waited_, calls_failed_waiting_};
}

// A channel that is idle again may have connected, and begun to drain, before that was seen.
bool CallList::MayBeSending(ChannelState state) const {
  return state == ChannelState::kReady || (state == ChannelState::kIdle && sockets_.has_unproven());
}

void CallList::CountAsWaiting(Call& call, int64_t uses) {
  call.waiting_at_ = uses;
  if (!std::exchange(call.counted_, true)) ++calls_waited_;
}

bool CallList::Call::IsStuck(bool has_lost_connection) {
  const int64_t before = std::exchange(suspect_at_, has_lost_connection ? step.load() : 0);
  return before != 0 && before == suspect_at_;
}

void CallList::Sweep(bool finds_stranded) {
  const bool may_be_sending = MayBeSending(StateOf(channel_));
  const int64_t uses = sockets_.uses();
  const bool all_closed = finds_stranded && !may_be_sending && !sockets_.AnyUsedIsOpen();
  std::vector<std::shared_ptr<HeldCall>> held;
  std::vector<grpc_call*> queued;
  std::vector<grpc_call*> abandoned;
  std::shared_ptr<const Diagnosis> why;

  MutexLock lock(mutex_);
  if (finds_stranded) next_sweep_.reset();
  const Admission admission = report_.admission;
  for (Call* const call : calls_) {
    if (call->write_failed_) {
      if (finds_stranded &&
          call->IsStuck(!may_be_sending || sockets_.latest() > call->first_socket_))
        grpc_call_ref(abandoned.emplace_back(call->call_));
      SweepLater();
      continue;
    }
    if (call->ending_ || call->heard) continue;
    if (admission == Admission::kOpen) {
      if (!call->held_ || call->held_->ended()) continue;
      held.push_back(std::exchange(call->held_, nullptr));
      call->waiting_at_ = Call::kNotWaiting;
      continue;
    }
    if (call->has_written) SweepLater();
    if (!call->held_ && (may_be_sending || call->waiting_at_ != uses)) {
      if (!finds_stranded || !call->IsStuck(all_closed)) {
        SweepLater();
        continue;
      }
      call->waited_from_start_ = false;
      call->suspect_at_ = 0;
      CountAsWaiting(*call, uses);
    }
    // gRPC would mishandle this write as it sent the earlier ones again.
    if (call->has_written && call->is_writing) {
      grpc_call_ref(abandoned.emplace_back(call->call_));
      continue;
    }
    if (admission <= call->waits_through_) continue;
    if (!why) why = Diagnose();
    call->ending_ = why;
    if (call->held_) {
      held.push_back(call->held_);
    } else {
      grpc_call_ref(queued.emplace_back(call->call_));
    }
  }
  lock.Unlock();

  for (std::shared_ptr<HeldCall>& call : held) {
    Workers::ForCalls().RunEvenIfStarved([call = std::move(call), why] {
      why ? call->End(CodeOfEnding(*why), kEndedWhileWaiting) : call->Release();
    });
  }
  for (grpc_call* const call : queued) {
    EndInGrpc(call, *why);
    grpc_call_unref(call);
  }
  for (grpc_call* const call : abandoned) {
    grpc_call_cancel_with_status(call, GRPC_STATUS_UNAVAILABLE, kStreamRemoved, nullptr);
    grpc_call_unref(call);
  }
}

std::shared_ptr<const Diagnosis> CallList::Diagnose() const {
  return std::make_shared<const Diagnosis>(supervision_->state().ToFailure(report_));
}

void CallList::SweepLater() {
  if (next_sweep_) return;
  next_sweep_ = RunAt(Now() + kLookForStrandedCallsEvery, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->Sweep(/*finds_stranded=*/true);
  });
}

}  // namespace redial::internal
