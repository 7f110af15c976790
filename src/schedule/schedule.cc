#include "schedule/schedule.h"

#include <algorithm>

namespace redial::internal {
namespace {

constexpr absl::Duration kSecond = absl::Seconds(1);
constexpr absl::Duration kLongestDiagnosisGap = absl::Seconds(8);
constexpr int kAttemptsPerDiagnosis = 3;
// Beyond this many connections, local polling slows so that its total cost stays the same.
constexpr double kComfortableCrowd = 32;

}  // namespace

Schedule::Schedule(const Limits& limits, Time now, uint64_t seed) : limits_(limits), random_(seed) {
  BeginWait(now, limits.timeout, limits.max_attempts);
}

Schedule::Action Schedule::Next(Time now) {
  if (ready_) return Action::kNone;
  // However late it is, a wait makes its first attempt.
  if (now >= give_up_at_ && (attempts_ > 0 || now < attempt_at_)) {
    give_up_at_ = last_look_at_ = kNever;
    gave_up_ = true;
    return Action::kGiveUp;
  }
  if (now >= attempt_at_ && !OutOfAttempts()) {
    BeginAttempt(now);
    return Action::kAttempt;
  }
  if (now >= review_at_) {
    review_at_ = now + (now - attempted_at_ < kSecond ? kSilence : kSecond);
    return Action::kReview;
  }
  if (now >= peek_at_) {
    peek_gap_ *= 2;
    peek_at_ = now + peek_gap_;
    return Action::kPeek;
  }
  if (now >= last_look_at_) {
    last_look_at_ = kNever;
    const bool fresh = self_explained_ && !pending_ && now - attempted_at_ < kSecond;
    if (!fresh) diagnose_at_ = now;
  }
  if (now >= diagnose_at_) {
    diagnose_at_ = kNever;
    diagnosis_gap_ = diagnosed_ ? std::min(2 * diagnosis_gap_, kLongestDiagnosisGap) : kSecond;
    diagnosed_ = true;
    diagnosed_at_ = now;
    diagnosed_attempt_ = attempts_;
    return Action::kDiagnose;
  }
  return Action::kNone;
}

Schedule::Time Schedule::wake_time() const {
  if (ready_) return kNever;
  return std::min({give_up_at_, OutOfAttempts() ? kNever : attempt_at_, review_at_, peek_at_,
                   last_look_at_, diagnose_at_});
}

void Schedule::Failed(Time now, Failure failure, int crowd) {
  if (ready_) return;
  const bool refused = failure == Failure::kRefusedLocally;
  if (attempts_ == 0) CountAttempt(now);  // a peek or a call found out before the first attempt
  pending_ = false;
  review_at_ = peek_at_ = kNever;
  attempt_at_ = attempted_at_ + (refused && !limits_.backoff ? DrawLocalDelay(crowd) : drawn_);
  self_explained_ = refused || failure == Failure::kExplained;
  if (self_explained_) {
    // The delay that was drawn goes unused, so it does not count.
    if (refused && !limits_.backoff && drawn_ != absl::ZeroDuration()) {
      --delays_;
      drawn_ = absl::ZeroDuration();
    }
    diagnosed_ = false;
    diagnose_at_ = kNever;
    if (OutOfAttempts()) StopBy(now, StopReason::kAttemptLimit);
    return;
  }
  if (drawn_ == absl::ZeroDuration()) attempt_at_ = attempted_at_ + (drawn_ = DrawDelay());
  if (failure == Failure::kUnexplained) PlanDiagnosis(now);
  StartPeeking(now + absl::Milliseconds(1));
}

void Schedule::Diagnosed(Time now, bool incurable) {
  if (ready_) return;
  if (incurable && limits_.stop_when_incurable && !ever_ready_) {
    StopBy(now, StopReason::kIncurable);
  } else if (OutOfAttempts()) {
    StopBy(now, StopReason::kAttemptLimit);
  }
}

void Schedule::Connected(Time now) {
  if (attempts_ == 0) CountAttempt(now);
  pending_ = true;
  attempt_at_ = now + std::max(drawn_, limits_.attempt_timeout);
  review_at_ = peek_at_ = diagnose_at_ = kNever;
}

void Schedule::Ready(Time now) {
  ready_ = ever_ready_ = true;
  gave_up_ = false;
  ready_at_ = now;
}

bool Schedule::Lost(Time now) {
  if (!ready_ && !gave_up_) {  // connected but not yet healthy: the same wait goes on
    Failed(now, Failure::kUnexplained);
    return false;
  }
  const bool stable = ready_ && now - ready_at_ >= kStable;
  const Time backed_off = attempted_at_ + (drawn_ == absl::ZeroDuration() ? DrawDelay() : drawn_);
  BeginWait(now, limits_.outage_timeout, 0);
  if (stable) {
    delays_ = local_delays_ = 0;
    may_skip_delay_ = true;
  } else if (backed_off > now) {
    attempt_at_ = backed_off;
    StartPeeking(now);
  }
  return true;
}

void Schedule::CallWaiting(Time now) {
  if (ready_ || attempts_ > 0 || attempt_at_ <= now || !may_skip_delay_) return;
  may_skip_delay_ = false;
  attempt_at_ = now;
}

void Schedule::BeginWait(Time now, absl::Duration budget, int max_attempts) {
  const bool once = budget == absl::ZeroDuration();
  ready_ = gave_up_ = pending_ = self_explained_ = diagnosed_ = false;
  began_ = attempt_at_ = now;
  attempts_ = 0;
  max_attempts_ = once ? 1 : max_attempts;
  stop_reason_ = StopReason::kTimeout;
  give_up_at_ = once ? kNever : now + budget;
  // So that the cause reported at the deadline is a recent one.
  last_look_at_ = give_up_at_ - std::min(kSecond, budget / 4);
  review_at_ = peek_at_ = diagnose_at_ = kNever;
}

void Schedule::BeginAttempt(Time now) {
  CountAttempt(now);
  pending_ = true;
  attempt_at_ = now + std::max(drawn_, limits_.attempt_timeout);
  review_at_ = now + kSilence;
  peek_at_ = kNever;
  if (OutOfAttempts()) diagnosed_ = false;
  PlanDiagnosis(now + std::min(kSilence, limits_.attempt_timeout / 2));
}

void Schedule::CountAttempt(Time now) {
  ++attempts_;
  attempted_at_ = now;
  drawn_ = DrawDelay();
  if (OutOfAttempts()) StopBy(now + limits_.attempt_timeout, StopReason::kAttemptLimit);
}

void Schedule::PlanDiagnosis(Time at) {
  const absl::Duration age = at - diagnosed_at_;
  const bool due = age >= diagnosis_gap_ && attempts_ - diagnosed_attempt_ >= kAttemptsPerDiagnosis;
  if (!diagnosed_ || due) diagnose_at_ = std::min(diagnose_at_, at);
}

// A local server that is dying drops connections before it closes its port. Seeing the port close
// brings back the fast schedule without waiting out a slow delay.
void Schedule::StartPeeking(Time at) {
  if (!limits_.can_peek || limits_.backoff) return;
  peek_at_ = at;
  peek_gap_ = absl::Milliseconds(1);
}

void Schedule::StopBy(Time at, StopReason reason) {
  if (gave_up_ || at >= give_up_at_) return;
  give_up_at_ = at;
  stop_reason_ = reason;
}

bool Schedule::OutOfAttempts() const {
  return !gave_up_ && max_attempts_ > 0 && attempts_ >= max_attempts_;
}

absl::Duration Schedule::DrawDelay() {
  const Backoff backoff = limits_.backoff.value_or(Backoff::Remote());
  // Never zero, which `drawn_` keeps for "none", and which would spin.
  return std::max(Delay(backoff, delays_++, random_.Next()), absl::Microseconds(100));
}

absl::Duration Schedule::DrawLocalDelay(int crowd) {
  const Backoff local = Backoff::Local();
  const double most = absl::FDivDuration(Backoff::Remote().max, local.max);
  return Delay(local, local_delays_++, random_.Next()) *
         std::clamp(crowd / kComfortableCrowd, 1.0, most);
}

}  // namespace redial::internal
