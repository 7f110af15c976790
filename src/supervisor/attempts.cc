// When the supervisor's attempts begin, and what follows one that fails.
#include <algorithm>

#include "supervisor/supervisor.h"

namespace redial::internal {
namespace {

// The time allowed for a handshake is at its fullest after this many silent ones.
constexpr int kSilentHandshakesToFullTime = 3;

}  // namespace

void Supervisor::HurryForNews() {
  if (!IsBackingOff() || session_ || now_ >= next_attempt_at_) return;
  // A server that closes idle or old connections looks as if it flaps, and only a call can tell
  // them apart.
  const bool call_skips_delay = wait_.call_may_skip_delay && context_.world.CallsAreWaiting();
  // Another connection's look-up, or a late answer, has found the name.
  const bool name_is_back =
      trouble_.step == Attempt::Step::kLookUp && !settings_.backoff && !book_.addresses().empty();
  if (call_skips_delay || name_is_back || (trouble_.unhealthy && CallsWouldTakeAnyServer()))
    next_attempt_at_ = now_;
}

// A call has no use for health, unless it was told to follow it.
bool Supervisor::CallsWouldTakeAnyServer() {
  return !context_.plan.calls_need_ready() &&
         (!settings_.calls_wait || context_.world.CallsAreWaiting());
}

void Supervisor::CountAttempt() {
  ++report_.attempts;
  ++report_.total_attempts;
  attempt_began_ = now_;
  wait_.call_may_skip_delay = false;
  if (OutOfAttempts() && !wait_.suspended && now_ + settings_.attempt_timeout < wait_.deadline) {
    wait_.deadline = now_ + settings_.attempt_timeout;
    wait_.reason_at_deadline = StopReason::kAttemptLimit;
  }
}

void Supervisor::BeginAttempt() {
  CountAttempt();
  if (session_) {
    session_->Begin(now_);
    trouble_.explain_at = now_ + kHeadStart;
    return FollowSession();
  }
  StartAttempt();
}

void Supervisor::StartAttempt(std::optional<Address> chosen) {
  Attempt::Lessons lessons = lessons_;
  lessons.yields =
      !chosen && ProbesTakeAttemptsPlace() && prober_.IsDue(now_, report_.total_attempts);
  lessons.chosen = std::move(chosen);
  lessons.refused = trouble_.step == Attempt::Step::kConnect || IsRefusedLocally();
  lessons_.previous.reset();
  trouble_.unhealthy.reset();
  trouble_.explain_at = std::min(trouble_.explain_at, now_ + kHeadStart);
  attempt_.emplace(context_, book_, std::move(lessons), delays_.Longest(), wait_.deadline, now_);
  FollowAttempt();
}

void Supervisor::FollowAttempt() {
  std::optional<Attempt::Failure> failure = attempt_ ? attempt_->Advance(now_) : std::nullopt;
  if (!failure) return;
  const absl::Duration took = now_ - attempt_->step_began();
  attempt_.reset();
  if (failure->yielded) {
    StartProbe(/*is_attempt=*/true);
    return BackOff(Delays::Reach::kNetwork);
  }
  if (failure->unhealthy && CallsWouldTakeAnyServer()) return StartAttempt(failure->unhealthy);

  const bool silent = failure->how == Dial::Failure::kSilent;
  lessons_.silent_handshakes = silent ? lessons_.silent_handshakes + 1 : 0;
  std::vector<Address>& tried_last = lessons_.silent;
  const auto is_dropped = [&](const Address& address) {
    return !silent || address == failure->address || !Contains(book_.addresses(), address);
  };
  tried_last.erase(std::remove_if(tried_last.begin(), tried_last.end(), is_dropped),
                   tried_last.end());
  if (silent && failure->address) tried_last.push_back(*failure->address);

  SetTrouble(failure->step, failure->how);
  trouble_.unhealthy = failure->unhealthy;
  if (failure->step != Attempt::Step::kHandshake || silent) trouble_.took = took;
  if (failure->step == Attempt::Step::kHandshake) {
    BackOff(Delays::Reach::kNetwork);
    if (silent && lessons_.silent_handshakes <= kSilentHandshakesToFullTime)
      next_attempt_at_ = now_;
    return ExplainHandshake(failure->seen);
  }
  RecordAttempt(std::move(failure->seen));
  BackOff(failure->step == Attempt::Step::kLookUp ? Delays::Reach::kNoAddress
          : IsRefusedLocally()                    ? Delays::Reach::kRefusedLocally
                                                  : Delays::Reach::kNetwork);
  LogFailure();
}

void Supervisor::BackOff(Delays::Reach reach) {
  wait_.failed = true;
  ++failures_without_cause_;
  CountOutage();
  if (!prober_.running()) trouble_.explain_at = kNever;
  const int pollers = context_.world.CountLocalPollers(reach == Delays::Reach::kRefusedLocally);
  next_attempt_at_ = attempt_began_ + delays_.Next(reach, pollers);
  if (wait_.suspended && !report_.stopped && report_.attempts + 1 == wait_.max_attempts)
    next_attempt_at_ = std::min(next_attempt_at_, now_);
}

}  // namespace redial::internal
