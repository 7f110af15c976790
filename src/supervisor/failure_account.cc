#include "supervisor/failure_account.h"

#include "diagnosis/explain.h"

namespace redial::internal {
namespace {

// A step of connecting, such as the DNS look-up or the handshake, is logged as a failure only once
// it has gone unanswered for this long. A shorter delay may just mean that the network is slow.
// A caller that gives up sooner can still get "no answer" as the cause in its error.
constexpr absl::Duration kSilenceWorthLogging = absl::Seconds(1);
// An unchanged failure is explained again this often, because the explanation of a refusal lists
// this machine's open ports, which can change.
constexpr absl::Duration kExplainUnchangedFailureEvery = absl::Seconds(1);

bool SameOutcome(const AddressObservation& a, const AddressObservation& b) {
  return a.address == b.address && a.connect_error == b.connect_error &&
         a.tunnel.kind == b.tunnel.kind && a.tunnel.status == b.tunnel.status &&
         a.tunnel.socks == b.tunnel.socks && a.grpc.kind == Verdict::Kind::kNotAsked &&
         b.grpc.kind == Verdict::Kind::kNotAsked;
}

}  // namespace

void FailureAccount::NoteFailedStep(Attempt::Step step, std::optional<Dial::Failure> how) {
  run_.how = how;
  if (std::exchange(run_.step, step) == step) return;
  prober_.StartOver();
  run_.hopeless_until = {};
}

void FailureAccount::SettleCounts() {
  if (unsettled_failures_ == 0) return;
  const Cause cause = report_.failure ? *report_.failure->cause : Cause::kUnknown;
  report_.failed_attempts[cause] += std::exchange(unsettled_failures_, 0);
}

void FailureAccount::Record(const Observation& seen, Time now) {
  Explanation explanation = ExplainFailure(context_.plan, seen, book_.barred());
  run_.hopeless_until = now + explanation.hopeless_for;
  run_.recorded_attempt.clear();
  report_.failure = std::make_shared<const Diagnosis>(std::move(explanation.diagnosis));
}

void FailureAccount::RecordAttempt(Observation seen, Time now) {
  const std::vector<AddressObservation>& before = run_.recorded_attempt;
  if (!before.empty() && now < run_.recorded_attempt_at + kExplainUnchangedFailureEvery &&
      std::equal(before.begin(), before.end(), seen.addresses.begin(), seen.addresses.end(),
                 SameOutcome))
    return;
  seen.local = context_.world.ReadLocalFacts(seen);
  Record(seen, now);
  run_.recorded_attempt = std::move(seen.addresses);
  run_.recorded_attempt_at = now;
}

void FailureAccount::RecordLoss(const std::optional<Address>& peer, Time now) {
  Observation seen;
  if (peer && context_.plan.route.has_name()) seen.lookup.kind = Lookup::Kind::kFound;
  AddressObservation& one = seen.addresses.emplace_back();
  one.address = peer;
  if (peer) one.connect_error = 0;
  one.grpc.kind = Verdict::Kind::kFailed;
  Record(seen, now);
}

void FailureAccount::StartProbe(bool is_attempt, Time now) {
  if (context_.plan.route.has_name() && book_.addresses().empty()) return;
  run_.probe_is_attempt = is_attempt;
  ExpectSilence(now);
  prober_.Start({book_.addresses(), context_.plan.settings.attempt_timeout, /*thorough=*/false,
                 /*expects_hang_up=*/is_attempt},
                now, report_.total_attempts);
}

bool FailureAccount::ProbesTakeAttemptsPlace() const {
  return context_.plan.settings.backoff && run_.how == Dial::Failure::kWordless;
}

void FailureAccount::ExpectSilence(Time now) {
  run_.review_silence_at = std::min(run_.review_silence_at, now + kHeadStart);
}

void FailureAccount::StopExpectingSilence() {
  if (!prober_.running()) run_.review_silence_at = kNever;
}

bool FailureAccount::ReviewSilence(const std::optional<StepUnderWay>& step, Time now) {
  const std::optional<Silence> silence = FindSilence(step, now);
  absl::Duration next_review = kSilenceWorthLogging;
  if (silence && silence->length < kSilenceWorthLogging) next_review -= silence->length;
  run_.review_silence_at = step || IsProbingHandshake(step) ? now + next_review : kNever;
  const bool is_news = silence && RecordSilence(*silence, kSilenceWorthLogging, now);
  if (step && step->is_handshake) ProbeSilentHandshake(*step, now);
  return is_news;
}

void FailureAccount::Conclude(const std::optional<StepUnderWay>& step,
                              const std::optional<Address>& lost_server, Time now) {
  if (const std::optional<Silence> silence = FindSilence(step, now))
    RecordSilence(*silence, kHeadStart, now);
  if (!report_.failure) RecordLoss(lost_server, now);
}

bool FailureAccount::IsProbingHandshake(const std::optional<StepUnderWay>& step) const {
  return prober_.running() &&
         ((step && step->is_handshake) || run_.step == Attempt::Step::kHandshake);
}

std::optional<FailureAccount::Silence> FailureAccount::FindSilence(
    const std::optional<StepUnderWay>& step, Time now) const {
  // While gRPC's handshake is failing or unanswered, a probe makes separate connections to the same
  // addresses to find out why. Once the probe has run for a moment, it knows more than redial can
  // see of gRPC's handshake. So prefer the probe's observations.
  if (IsProbingHandshake(step) && (!step || now - prober_.began() >= kHeadStart)) {
    if (Observation probed = prober_.SeenSoFar(); !probed.empty())
      return Silence{now - prober_.began(), [probed = std::move(probed)] { return probed; }};
  }
  if (!step) return std::nullopt;
  if (step->is_handshake && ProbeExplains(*step)) return std::nullopt;
  return Silence{now - step->began, step->read};
}

// `handshake` has had no answer so far, which would normally be recorded as the failure. But a
// probe (a separate diagnostic connection) may already have recorded a better explanation. Returns
// true if so, in which case that explanation must be kept.
bool FailureAccount::ProbeExplains(const StepUnderWay& handshake) const {
  if (!prober_.has_started() || !report_.failure) return false;
  // A server cannot be blamed for not answering if gRPC has sent it nothing.
  if (!context_.world.WhoHasSpoken().grpc) return true;
  // A handshake can look unanswered when it has really failed, because gRPC can go on waiting after
  // the peer has closed the socket. So if a probe ran during this handshake and found a specific
  // cause, keep that cause rather than report a timeout.
  const bool ran_meanwhile = !prober_.running() && prober_.began() >= handshake.began;
  return ran_meanwhile && !HasCause(Cause::kTimedOut) && !HasCause(Cause::kUnknown);
}

bool FailureAccount::RecordSilence(const Silence& silence, absl::Duration least, Time now) {
  const bool is_news = silence.length >= std::max(least, 2 * run_.time_to_fail);
  if (is_news || !report_.failure) Record(silence.read(), now);
  return is_news;
}

void FailureAccount::ProbeSilentHandshake(const StepUnderWay& handshake, Time now) {
  // A probe is a separate diagnostic connection. It normally starts once the handshake has gone
  // unanswered for a second. But for some targets, such as xDS, only gRPC can open the sockets, so
  // redial learns nothing from the connection attempt itself. A probe is then the only source of a
  // cause, so it starts after a shorter wait.
  const absl::Duration patience =
      context_.plan.route.can_connect() ? kSilenceWorthLogging : kHeadStart;
  if (prober_.running() || now - handshake.began < patience) return;
  NoteFailedStep(Attempt::Step::kHandshake, Dial::Failure::kSilent);
  if (prober_.IsDue(now, report_.total_attempts)) StartProbe(/*is_attempt=*/false, now);
}

bool FailureAccount::IsRefusedLocally() const {
  return context_.plan.route.local &&
         (HasCause(Cause::kRefused) || HasCause(Cause::kBoundElsewhere));
}

bool FailureAccount::IsHopeless(Time deadline, Time now) const {
  return run_.step == Attempt::Step::kHandshake && run_.hopeless_until > now &&
         run_.hopeless_until >= deadline;
}

}  // namespace redial::internal
