// The supervisor's clock: waits, and what is due when.
#include "supervisor/supervisor.h"

#include <cassert>

namespace redial::internal {
namespace {

// A timer that is this late did not run because the process did not.
constexpr absl::Duration kSuspendedIfLateBy = absl::Milliseconds(500);
constexpr absl::Duration kFinalProbeLead = absl::Seconds(1);
constexpr double kFinalProbeShareOfWait = 0.25;

}  // namespace

Supervisor::Supervisor(const Destination& to, const Settings& settings, World& world, Time began,
                       uint64_t seed)
    : to_(to),
      settings_(settings),
      world_(world),
      delays_(settings.backoff, seed),
      answer_(to.route.addresses),
      now_(began) {
  BeginWait(settings.timeout, settings.max_attempts);
}

void Supervisor::Handle(const Input& input) {
  if (state_ == State::kClosed ||
      (state_ == State::kLost && !std::holds_alternative<CloseAsked>(input)))
    return;
  now_ = world_.Now();
  AllowForSuspension();
  std::visit([this](const auto& one) { On(one); }, input);
  while (WakeTime() <= now_ || ReasonToStop()) RunDueSteps();
  report_.admission = ChooseAdmission();
  wake_at_ = WakeTime();
  CheckInvariants();
  world_.WakeAt(wake_at_);
  world_.Publish(report_, events_.Take());
}

// A server that closes idle or old connections looks as if it flaps, and only a call can tell them
// apart. A call also has no use for health, unless it was told to follow it.
void Supervisor::On(const CallHeld& /*unused*/) {
  if (state_ != State::kBackingOff) return;
  const bool skips_delay = report_.attempts == 0 && next_attempt_at_ > now_ &&
                           std::exchange(call_may_skip_delay_, false);
  if (skips_delay || (unhealthy_ && !CallsNeedReady())) next_attempt_at_ = now_;
}

void Supervisor::On(const CloseAsked& /*unused*/) {
  Finish(State::kClosed);
  report_.stopped = StopReason::kClosed;
}

void Supervisor::BeginWait(absl::Duration budget, int max_attempts) {
  const bool once = budget == absl::ZeroDuration();
  wait_ = {};
  wait_.max_attempts = once ? 1 : max_attempts;
  if (!once) wait_.deadline = now_ + budget;
  wait_.final_probe_at =
      wait_.deadline - std::min(kFinalProbeLead, budget * kFinalProbeShareOfWait);
  report_.began = next_attempt_at_ = now_;
  report_.ended.reset();
  report_.attempts = 0;
  events_.NewWait();
}

// The time that passed says nothing about the server, which may have been up throughout.
void Supervisor::AllowForSuspension() {
  if (now_ < wait_.deadline || now_ - wake_at_ < kSuspendedIfLateBy ||
      std::exchange(wait_.suspended, true))
    return;
  wait_.deadline = now_ + kLastAttemptAfterSuspension;
  wait_.final_probe_at = kNever;
  wait_.max_attempts = report_.attempts + 1;
  probe_.reset();
  // A dial cannot be called back, so it runs its course first.
  if (state_ != State::kDialling && state_ != State::kRunningOnConnect) {
    Enter(IsConnected() ? State::kNotReady : State::kBackingOff);
  }
  next_attempt_at_ = now_;
}

void Supervisor::RunDueSteps() {
  // However late it is, a wait makes its first attempt.
  const bool attempt_is_due = IsPausing() && now_ >= next_attempt_at_;
  if (attempt_is_due && report_.attempts == 0) {
    BeginAttempt();
  } else if (const std::optional<StopReason> reason = ReasonToStop()) {
    Stop(*reason);
  }
  if (IsPausing() && now_ >= next_attempt_at_ && !OutOfAttempts()) BeginAttempt();
  if (state_ == State::kLookingUp && now_ >= LookupDeadline())
    TryAddresses({Lookup::Kind::kSilent, "", {}});
  if (now_ >= look_up_again_at_) {
    look_up_again_at_ = kNever;
    StartLookup(++last_request_);
  }
  if (now_ >= explain_at_) ExplainSilence(/*must=*/false);
  if (now_ >= wait_.final_probe_at) {
    wait_.final_probe_at = kNever;
    if (!probe_ && !IsConnected()) StartProbe();
  }
  if (const std::optional<StopReason> reason = ReasonToStop()) Stop(*reason);
}

std::optional<StopReason> Supervisor::ReasonToStop() const {
  if (!IsWaiting() || report_.stopped) return std::nullopt;
  // An attempt that is under way may yet show that the server has been mended.
  const bool hopeless = state_ == State::kBackingOff && probes_.step() == Step::kDial &&
                        hopeless_until_ > now_ && hopeless_until_ >= wait_.deadline;
  if (hopeless && settings_.stop_on_tls_error && report_.times_ready == 0)
    return StopReason::kIncurable;
  if (now_ >= wait_.deadline) return wait_.reason_at_deadline;
  if (IsPausing() && OutOfAttempts() && !probe_)
    return wait_.suspended ? wait_.reason_at_deadline : StopReason::kAttemptLimit;
  return std::nullopt;
}

void Supervisor::Stop(StopReason reason) {
  ExplainSilence(/*must=*/true);
  CountOutage();
  wait_.deadline = wait_.final_probe_at = kNever;
  wait_.max_attempts = 0;
  report_.stopped = reason;
  report_.ended = now_;
  report_.attempts_until_stopped = report_.attempts;
  events_.GaveUp(now_);
}

void Supervisor::Finish(State state) {
  Enter(state);
  probe_.reset();
  lookups_ = {};
  health_follower_ = {};
  wait_ = {};
  admitting_ = report_.ready = false;
  world_.CountLocalPollers(false);
  world_.Park();
}

void Supervisor::CountOutage() {
  if (report_.times_ready > 0 && !std::exchange(report_.is_outage, true)) ++report_.outages;
}

bool Supervisor::OutOfAttempts() const {
  return wait_.max_attempts > 0 && report_.attempts >= wait_.max_attempts;
}

Time Supervisor::WakeTime() const {
  if (!IsWaiting()) return kNever;
  return std::min({wait_.deadline, wait_.final_probe_at, explain_at_, look_up_again_at_,
                   IsPausing() && !OutOfAttempts() ? next_attempt_at_ : kNever,
                   state_ == State::kLookingUp ? LookupDeadline() : kNever});
}

Admission Supervisor::ChooseAdmission() const {
  if (admitting_) return Admission::kAdmit;
  if (!IsWaiting()) return Admission::kFail;
  if (settings_.calls_wait) return report_.stopped ? Admission::kFail : Admission::kHold;
  // As in gRPC, a call waits for the first attempt and for no other.
  if (!wait_.failed && !report_.stopped)
    return !IsPausing() || call_may_skip_delay_ ? Admission::kHold : Admission::kFail;
  return CallsNeedReady() || !settings_.reconnect ? Admission::kFail : Admission::kLeaveToGrpc;
}

void Supervisor::CheckInvariants() const {
  assert((state_ == State::kKnocking) == (knock_ != nullptr));
  assert((state_ == State::kCheckingHealth || state_ == State::kRunningOnConnect) ==
         (step_ != nullptr));
  assert((state_ == State::kReady) == report_.ready);
  assert(!admitting_ || state_ == State::kReady || (IsConnected() && !CallsNeedReady()));
  assert(!probe_ || state_ < State::kCheckingHealth);
  assert(!report_.ready || (admitting_ && !report_.stopped && !report_.failure));
  assert(!report_.stopped || report_.failure || state_ == State::kClosed);
  assert(!report_.failure || report_.failure->cause);
  // Something always follows: a timer, or the result of a request.
  assert(!IsPausing() || wake_at_ != kNever);
}

}  // namespace redial::internal
