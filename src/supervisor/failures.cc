// The supervisor's account of why it is not ready: from attempts, from probes, and from silence.
#include "diagnosis/explain.h"
#include "supervisor/supervisor.h"

namespace redial::internal {
namespace {

// Shorter silence may be no more than a slow network. It is told to those who ask, but not logged.
constexpr absl::Duration kSilenceWorthLogging = absl::Seconds(1);
// What this machine says of its ports may have changed by then.
constexpr absl::Duration kExplainUnchangedFailureEvery = absl::Seconds(1);

bool SameOutcome(const AddressObservation& a, const AddressObservation& b) {
  return a.address == b.address && a.connect_error == b.connect_error &&
         a.tunnel.kind == b.tunnel.kind && a.tunnel.status == b.tunnel.status &&
         a.tunnel.socks == b.tunnel.socks && a.grpc.kind == Verdict::Kind::kNotAsked &&
         b.grpc.kind == Verdict::Kind::kNotAsked;
}

}  // namespace

void Supervisor::SetTrouble(Attempt::Step step, std::optional<Dial::Failure> how) {
  trouble_.how = how;
  if (std::exchange(trouble_.step, step) == step) return;
  prober_.StartOver();
  trouble_.hopeless_until = {};
}

void Supervisor::RecordAttempt(Observation seen) {
  const std::vector<AddressObservation>& before = trouble_.explained;
  if (!before.empty() && now_ < trouble_.explained_at + kExplainUnchangedFailureEvery &&
      std::equal(before.begin(), before.end(), seen.addresses.begin(), seen.addresses.end(),
                 SameOutcome))
    return;
  seen.local = context_.world.ReadLocalFacts(seen);
  Record(seen);
  trouble_.explained = std::move(seen.addresses);
  trouble_.explained_at = now_;
}

// A peer that hangs up without a word has told the attempt nearly all that a probe could learn. So
// where the user has chosen the schedule that a server is to see, it sees no more than that.
bool Supervisor::ProbesTakeAttemptsPlace() const {
  return settings_.backoff && trouble_.how == Dial::Failure::kWordless;
}

void Supervisor::ExplainHandshake(const Observation& seen) {
  if (!OutOfAttempts() && ProbesTakeAttemptsPlace()) {
    if (!prober_.has_started()) Record(seen);
  } else if (OutOfAttempts() || prober_.IsDue(now_, report_.total_attempts)) {
    StartProbe();
  }
  if (!prober_.running() && report_.failure && report_.failure->cause != Cause::kUnknown)
    LogFailure();
}

void Supervisor::StartProbe(bool is_attempt) {
  if (context_.plan.route.has_name() && book_.addresses().empty()) return;
  trouble_.probe_is_attempt = is_attempt;
  trouble_.explain_at = std::min(trouble_.explain_at, now_ + kHeadStart);
  prober_.Start({book_.addresses(), settings_.attempt_timeout, /*thorough=*/false,
                 /*expects_hang_up=*/is_attempt},
                now_, report_.total_attempts);
}

void Supervisor::OnProbed(const Observation& seen) {
  const Plan& plan = context_.plan;
  const bool was_unexplained = report_.failure && report_.failure->cause == Cause::kUnknown;
  const auto works = [&](const AddressObservation& one) {
    return one.grpc.kind == Verdict::Kind::kConnected &&
           (!plan.health_service || one.health.passes());
  };
  const auto working = std::find_if(seen.addresses.begin(), seen.addresses.end(), works);
  const bool in_handshake = attempt_ && attempt_->step() == Attempt::Step::kHandshake;
  // Otherwise the attempts explain themselves, and are the more recent.
  const bool explains = trouble_.step != Attempt::Step::kConnect || in_handshake;
  if (explains || working != seen.addresses.end()) Record(seen);
  if (working == seen.addresses.end()) {
    if (explains) trouble_.took = now_ - prober_.began();
    // Where gRPC dials for itself, only a probe can tell silence from another failure.
    if (!plan.hands_off && explains)
      lessons_.silent_handshakes = report_.failure->cause == Cause::kTimedOut ? 1 : 0;
    // A server that is dying drops connections before it closes its port.
    if (explains && AttemptsAreFree()) next_attempt_at_ = now_;
    if (report_.failure) LogFailure();
    return;
  }
  // Once may be a server that has only just started.
  if (was_unexplained) LogFailure();
  if (!plan.hands_off) lessons_.silent_handshakes = 0;
  const std::optional<Address> address = plan.route.can_connect() ? working->address : std::nullopt;
  if (attempt_ || session_ || (address && !Contains(book_.addresses(), *address))) return;
  const bool no_attempt_left = OutOfAttempts() || next_attempt_at_ >= wait_.deadline;
  if (trouble_.probe_is_attempt || (no_attempt_left && !std::exchange(wait_.extra_attempt, true)))
    StartAttempt(address);
}

// With `must`, the wait is about to end, and needs a cause.
void Supervisor::ExplainSilence(bool must) {
  const bool step_is_silent = attempt_ || (session_ && !IsBackingOff());
  const bool in_handshake = attempt_ && attempt_->step() == Attempt::Step::kHandshake;
  const bool probe_is_silent =
      prober_.running() && (in_handshake || trouble_.step == Attempt::Step::kHandshake);
  const Time step_began = attempt_   ? attempt_->step_began()
                          : session_ ? session_->step_began()
                                     : now_;
  const Observation probed = probe_is_silent ? prober_.SeenSoFar() : Observation{};
  const bool use_probe =
      !probed.empty() && (now_ - prober_.began() >= kHeadStart || !step_is_silent);
  const absl::Duration silence = now_ - (use_probe ? prober_.began() : step_began);
  if (!must) {
    const absl::Duration next =
        silence < kSilenceWorthLogging ? kSilenceWorthLogging - silence : kSilenceWorthLogging;
    trouble_.explain_at = step_is_silent || probe_is_silent ? now_ + next : kNever;
  }
  const bool is_news =
      silence >= 2 * trouble_.took && silence >= (must ? kHeadStart : kSilenceWorthLogging);
  // What gRPC has not asked, no server can have failed to answer. A probe's finding is better.
  const bool has_better_account = !use_probe && in_handshake && prober_.has_started() &&
                                  report_.failure && !context_.world.GrpcMayHaveSpoken();
  if ((use_probe || step_is_silent) ? (is_news && !has_better_account) || !report_.failure
                                    : must && !report_.failure) {
    Record(use_probe  ? probed
           : attempt_ ? attempt_->SeenSoFar()
           : session_ ? session_->SeenSoFar()
                      : SeenOfLoss(report_.attempts == 0 ? lessons_.previous : std::nullopt));
    // The user's own function may well take its time.
    const bool in_users_code = session_ && session_->step() == Session::Step::kRunningOnConnect;
    if (!must && is_news && !in_users_code) LogFailure();
  }
  // Where redial has no socket of its own, nothing at all is known of a silent dial.
  const absl::Duration probe_after =
      context_.plan.route.can_connect() ? kSilenceWorthLogging : kHeadStart;
  if (must || !in_handshake || prober_.running() || now_ - step_began < probe_after) return;
  SetTrouble(Attempt::Step::kHandshake, Dial::Failure::kSilent);
  if (prober_.IsDue(now_, report_.total_attempts)) StartProbe();
}

void Supervisor::Record(const Observation& seen) {
  Explanation explanation = ExplainFailure(context_.plan, seen, book_.barred());
  trouble_.hopeless_until = now_ + explanation.hopeless_for;
  trouble_.explained.clear();
  report_.failure = std::make_shared<const Diagnosis>(std::move(explanation.diagnosis));
}

// The cause of a failed handshake is known only after a probe.
void Supervisor::CountFailures() {
  if (failures_without_cause_ > 0)
    report_.failed_attempts[report_.failure ? *report_.failure->cause : Cause::kUnknown] +=
        std::exchange(failures_without_cause_, 0);
}

void Supervisor::LogFailure() {
  CountOutage();
  CountFailures();
  events_.Failed(now_, IsBackingOff() ? next_attempt_at_ - attempt_began_
                                      : std::max(delays_.Longest(), settings_.attempt_timeout));
}

bool Supervisor::IsRefusedLocally() const {
  const std::shared_ptr<const Diagnosis>& failure = report_.failure;
  return context_.plan.route.local && failure &&
         (failure->cause == Cause::kRefused || failure->cause == Cause::kBoundElsewhere);
}

// For a connection that has ended or failed, when it is not known which side ended it.
Observation Supervisor::SeenOfLoss(const std::optional<Address>& peer) const {
  Observation seen;
  if (peer && context_.plan.route.has_name()) seen.lookup.kind = Lookup::Kind::kFound;
  AddressObservation& one = seen.addresses.emplace_back();
  one.address = peer;
  if (peer) one.connect_error = 0;
  one.grpc = {Verdict::Kind::kFailed, ""};
  return seen;
}

}  // namespace redial::internal
