// The supervisor's account of why it is not ready: from knocks, from probes, and from silence.
#include "diagnosis/explain.h"
#include "supervisor/supervisor.h"

namespace redial::internal {
namespace {

// Shorter silence may be no more than a slow network. It is told to those who ask, but not logged.
constexpr absl::Duration kSilenceWorthLogging = absl::Seconds(1);

}  // namespace

void Supervisor::StartProbe() {
  if (to_.route.has_name() && answer_.addresses().empty()) return;
  probes_.Started(now_, report_.total_attempts);
  probe_began_ = now_;
  probe_request_ = ++last_request_;
  explain_at_ = std::min(explain_at_, now_ + kHeadStart);
  probe_ = world_.Probe(probe_request_, {answer_.addresses(), settings_.attempt_timeout});
}

void Supervisor::On(const Probed& result) {
  if (!probe_ || result.request != probe_request_) return;
  probe_.reset();
  const bool was_unexplained = report_.failure && report_.failure->cause == Cause::kUnknown;
  const auto works = [&](const AddressObservation& one) {
    return one.grpc.kind == Verdict::Kind::kConnected &&
           (!to_.health_service || one.health.passes());
  };
  const auto working =
      std::find_if(result.seen.addresses.begin(), result.seen.addresses.end(), works);
  const bool any_works = working != result.seen.addresses.end();
  if (any_works || probes_.step() != Step::kKnock || state_ == State::kDialling)
    Record(result.seen);
  if (!any_works) {
    if (probes_.step() != Step::kKnock) failure_took_ = now_ - probe_began_;
    // Where gRPC dials for itself, only a probe can tell silence from another failure.
    if (!to_.route.can_knock() || state_ != State::kDialling) {
      const bool silent = report_.failure && report_.failure->cause == Cause::kTimedOut &&
                          probes_.step() == Step::kDial;
      silent_dials_ = silent ? std::max(silent_dials_, 1) : 0;
    }
    // A server that is dying drops connections before it closes its port.
    if (state_ == State::kBackingOff && probes_.step() == Step::kDial && IsRefusedLocally() &&
        !settings_.backoff)
      next_attempt_at_ = now_;
    if (report_.failure) LogFailure();
    return;
  }
  // Once may be a server that has only just started.
  if (was_unexplained) LogFailure();
  if (!to_.route.can_knock()) silent_dials_ = 0;
  const std::optional<Address> address = to_.route.can_knock() ? working->address : std::nullopt;
  if (address && !Contains(answer_.addresses(), *address)) return;
  const bool no_attempt_left =
      state_ == State::kBackingOff && (OutOfAttempts() || next_attempt_at_ >= wait_.deadline);
  if (state_ == State::kKnocking || (no_attempt_left && !std::exchange(wait_.extra_dial, true)))
    return Dial(address);
  proven_ = address;
}

// With `must`, the wait is about to end, and needs a cause.
void Supervisor::ExplainSilence(bool must) {
  const bool step_is_silent = IsWaiting() && !IsPausing();
  const bool probe_is_silent =
      probe_ && (state_ == State::kDialling || probes_.step() == Step::kDial);
  if (!must)
    explain_at_ =
        step_is_silent || probe_is_silent
            ? now_ + (report_.failure ? kSilenceWorthLogging : kSilenceWorthLogging - kHeadStart)
            : kNever;

  const Observation probed = probe_is_silent ? probe_->SeenSoFar() : Observation{};
  const bool use_probe = !probed.empty() && (now_ - probe_began_ >= kHeadStart || !step_is_silent);
  const absl::Duration silence = now_ - (use_probe ? probe_began_ : step_began_);
  const bool is_news =
      silence >= 2 * failure_took_ && silence >= (must ? kHeadStart : kSilenceWorthLogging);
  if ((use_probe || step_is_silent) ? is_news || !report_.failure : must && !report_.failure) {
    Record(use_probe ? probed : SeenOfStep());
    // The user's own function may well take its time.
    if (!must && is_news && state_ != State::kRunningOnConnect) LogFailure();
  }
  // Without a knock, nothing at all is known of a silent dial.
  const absl::Duration probe_after = to_.route.can_knock() ? kSilenceWorthLogging : kHeadStart;
  if (must || state_ != State::kDialling || probe_ || now_ - step_began_ < probe_after) return;
  probes_.FailedAt(Step::kDial, now_);
  if (probes_.IsDue(now_, report_.total_attempts)) StartProbe();
}

void Supervisor::Record(const Observation& seen) {
  Explanation explanation = ExplainFailure(to_, seen);
  hopeless_until_ = now_ + explanation.hopeless_for;
  report_.failure = std::make_shared<const Diagnosis>(std::move(explanation.diagnosis));
  last_knock_.reset();
}

void Supervisor::LogFailure() {
  CountOutage();
  events_.Failed(now_, IsPausing() ? next_attempt_at_ - attempt_began_
                                   : std::max(delays_.Longest(), settings_.attempt_timeout));
}

bool Supervisor::IsRefusedLocally() const {
  const std::shared_ptr<const Diagnosis>& failure = report_.failure;
  return to_.route.local && failure &&
         (failure->cause == Cause::kRefused || failure->cause == Cause::kBoundElsewhere);
}

// What the state alone shows.
Observation Supervisor::SeenOfStep() const {
  Observation seen;
  if (state_ == State::kKnocking) seen = knock_->SeenSoFar();
  if (to_.route.has_name())
    seen.lookup.kind = state_ == State::kLookingUp ? Lookup::Kind::kSilent : Lookup::Kind::kFound;
  if (state_ == State::kLookingUp || state_ == State::kKnocking) return seen;
  AddressObservation& one = seen.addresses.emplace_back();
  one.address = IsConnected() ? report_.peer : dialled_;
  if (one.address) one.connect_error = 0;
  if (IsConnected()) {
    one.grpc.kind = Verdict::Kind::kConnected;
    one.health = state_ == State::kCheckingHealth && health_.kind == Health::Kind::kNotAsked
                     ? Health{Health::Kind::kSilent, ""}
                     : health_;
    if (state_ == State::kRunningOnConnect) one.on_connect_error = "it has not returned";
  } else if (state_ == State::kDialling) {
    one.grpc.kind = Verdict::Kind::kSilent;
  } else if (a_dial_failed_ && report_.attempts > 0) {
    one.grpc = {Verdict::Kind::kFailed,
                "gRPC failed to connect, and time ran out before a diagnosis"};
  } else {
    one.handshake.finished = to_.security != Security::kPlaintext;
    one.grpc = {Verdict::Kind::kFailed, "Connection closed"};
  }
  return seen;
}

}  // namespace redial::internal
