// The Supervisor's main loop and timing: when a wait for a connection begins and ends, and when
// each step is due.
#include "supervisor/supervisor.h"

namespace redial::internal {
namespace {

// If a timer fires this late, the process is taken to have been suspended.
constexpr absl::Duration kSuspendedIfLateBy = absl::Milliseconds(500);
constexpr absl::Duration kFinalProbeLead = absl::Seconds(1);
constexpr double kFinalProbeShareOfWait = 0.25;

}  // namespace

Supervisor::Supervisor(const Context& context, Time began, uint64_t seed)
    : context_(context),
      delays_(settings_.backoff, seed),
      book_(context.world, context.plan.route.addresses, context.on_news),
      now_(began) {
  BeginWait(settings_.timeout, settings_.max_attempts);
}

void Supervisor::Update() {
  if (IsLost()) return;
  now_ = context_.world.Now();
  // Read the waiting calls (`demand_`) before FollowChannel() reads the channel's state. If the
  // channel has connected, those calls are marked as served and trigger no further attempt. If the
  // calls were read second, they could include one that began just after that connection ended.
  // That call would be marked as served too, although it needs a new attempt.
  demand_ = context_.driver.ReadDemand();
  FollowChannel();
  FollowDemand();
  AllowForSuspension();
  do {
    RunDueSteps();
  } while (WakeTime() <= now_ || ReasonToStop());
  WatchChannel();
  wake_at_ = WakeTime();
  report_.admission = ChooseAdmission();
  report_.cutoffs = calls_.cutoffs();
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

// If the process was suspended past the deadline, allows one more attempt. The time that passed
// says nothing about the server, which may have been up throughout.
void Supervisor::AllowForSuspension() {
  if (now_ < wait_.deadline || now_ - wake_at_ < kSuspendedIfLateBy ||
      std::exchange(wait_.suspended, true))
    return;
  wait_.deadline = now_ + kLastAttemptAfterSuspension;
  wait_.final_probe_at = kNever;
  wait_.max_attempts = report_.attempts + 1;
  failures_.prober().StartOver();
  attempt_.reset();
  if (session_ && session_->step() == Session::Step::kCheckingHealth) BeginAttempt();
  next_attempt_at_ = now_;
}

void Supervisor::RunDueSteps() {
  if (const std::optional<Observation> seen = failures_.prober().TakeResult()) OnProbed(*seen);
  FollowSession();
  FollowAttempt();
  HurryForNews();
  // Every wait for a connection makes at least one attempt, even if its deadline has passed. So
  // begin the first attempt before checking whether to stop.
  const auto is_due = [this] { return IsBackingOff() && now_ >= next_attempt_at_; };
  if (is_due() && report_.attempts == 0) BeginAttempt();
  if (const std::optional<StopReason> reason = ReasonToStop()) Stop(*reason);
  if (is_due() && !OutOfAttempts()) BeginAttempt();
  if (!IsWaiting()) return;
  ConcludeForCalls();
  LookForListener();
  if (now_ >= failures_.review_silence_at()) {
    const bool is_news = failures_.ReviewSilence(FindStepUnderWay(), now_);
    // The user's on_connect callback may legitimately be slow, so that is not logged as a failure.
    const bool is_in_on_connect = session_ && session_->step() == Session::Step::kRunningOnConnect;
    if (is_news && !is_in_on_connect) LogFailure();
  }
  if (now_ >= wait_.final_probe_at) {
    wait_.final_probe_at = kNever;
    const bool has_nothing_to_add =
        (failures_.ProbesTakeAttemptsPlace() && failures_.prober().has_started()) ||
        now_ < logins_.next_allowed_at;
    if (!failures_.prober().running() && !session_ && !has_nothing_to_add)
      failures_.StartProbe(/*is_attempt=*/false, now_);
  }
}

std::optional<StopReason> Supervisor::ReasonToStop() const {
  if (!IsWaiting() || report_.stopped) return std::nullopt;
  // A handshake error that waiting cannot cure is a reason to stop early. But do not stop while a
  // newer attempt is under way or has connected, because the server may have been fixed.
  const bool hopeless = !attempt_ && !session_ && failures_.IsHopeless(wait_.deadline, now_);
  if (hopeless && settings_.stop_on_tls_error && report_.times_ready == 0)
    return StopReason::kIncurable;
  if (now_ >= wait_.deadline) return wait_.reason_at_deadline;
  if (IsBackingOff() && OutOfAttempts() && !failures_.prober().running())
    return wait_.suspended ? wait_.reason_at_deadline : StopReason::kAttemptLimit;
  return std::nullopt;
}

void Supervisor::Stop(StopReason reason) {
  ConcludeFailure();
  CountOutage();
  failures_.SettleCounts();
  wait_.deadline = wait_.final_probe_at = kNever;
  wait_.max_attempts = 0;
  calls_.NoteStop();
  report_.stopped = reason;
  report_.ended = now_;
  report_.attempts_until_stopped = report_.attempts;
  events_.GaveUp(now_);
}

std::optional<FailureAccount::StepUnderWay> Supervisor::FindStepUnderWay() const {
  if (attempt_) {
    return {{attempt_->step_began(), attempt_->step() == Attempt::Step::kHandshake,
             [this] { return attempt_->SeenSoFar(); }}};
  }
  if (!session_ || IsBackingOff()) return std::nullopt;
  return {
      {session_->step_began(), /*is_handshake=*/false, [this] { return session_->SeenSoFar(); }}};
}

void Supervisor::ConcludeFailure() {
  failures_.Conclude(FindStepUnderWay(),
                     report_.attempts == 0 ? history_.previous_server : std::nullopt, now_);
}

void Supervisor::LogFailure() {
  CountOutage();
  failures_.SettleCounts();
  events_.Failed(now_, IsBackingOff() ? next_attempt_at_ - attempt_began_
                                      : std::max(delays_.Longest(), settings_.attempt_timeout));
}

void Supervisor::CountOutage() {
  if (report_.times_ready > 0 && !std::exchange(report_.is_outage, true)) ++report_.outages;
}

bool Supervisor::IsBackingOff() const {
  return !IsLost() && !attempt_ && (!session_ || session_->step() == Session::Step::kFailed);
}

bool Supervisor::OutOfAttempts() const {
  return wait_.max_attempts > 0 && report_.attempts >= wait_.max_attempts;
}

Time Supervisor::WakeTime() const {
  if (!IsWaiting()) return kNever;
  return std::min({wait_.deadline, wait_.final_probe_at, failures_.review_silence_at(),
                   owed_.silence_ends_at, owed_.cause_due_at, look_for_listener_at_,
                   attempt_ ? attempt_->wake_at() : kNever,
                   IsBackingOff() && !OutOfAttempts() ? next_attempt_at_ : kNever});
}

Admission Supervisor::ChooseAdmission() const {
  if (IsLost()) return Admission::kEnded;
  return session_ && session_->admits_calls() ? Admission::kOpen : Admission::kWaiting;
}

const char* Supervisor::FindBrokenInvariant() const {
  if (attempt_ && session_) return "it dials while connected";
  if (failures_.prober().running() && report_.ready) return "it probes while ready";
  if (report_.ready != (session_ && session_->step() == Session::Step::kReady))
    return "the report and the session differ on being ready";
  if (report_.ready && (report_.stopped || report_.failure)) return "it is ready, and has failed";
  if (report_.stopped && !report_.failure) return "a wait has stopped with no diagnosis";
  if (report_.failure && !report_.failure->cause) return "a diagnosis has no cause";
  if (IsLost() && (attempt_ || session_ || failures_.prober().running() || watch_))
    return "it works on when lost";
  if ((IsBackingOff() || attempt_) && wake_at_ == kNever) return "nothing will follow";
  if (!IsLost() && !watch_) return "the channel is not watched";
  return nullptr;
}

}  // namespace redial::internal
