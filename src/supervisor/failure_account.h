#ifndef REDIAL_SUPERVISOR_FAILURE_ACCOUNT_H_
#define REDIAL_SUPERVISOR_FAILURE_ACCOUNT_H_

#include <functional>
#include <optional>
#include <vector>

#include "diagnosis/report.h"
#include "supervisor/attempt.h"
#include "supervisor/prober.h"

namespace redial::internal {

// Maintains the best available explanation of why a connection is not ready, in Report::failure,
// and counts Report::failed_attempts by cause. An explanation comes from an attempt's own result,
// from a probe (a step-by-step examination of each address), or from a step that gets no answer
// ("silence"). The supervisor decides what to do about a failure, and when to log it. Not
// thread-safe.
class FailureAccount {
 public:
  // A connection attempt, a health check or the user's on_connect callback that has begun and has
  // no result yet.
  struct StepUnderWay {
    Time began;
    bool is_handshake = false;
    std::function<Observation()> read;
  };

  // All three arguments must outlive this object.
  FailureAccount(const Context& context, const AddressBook& book, Report& report)
      : context_(context), book_(book), report_(report) {}

  // ---- What has happened

  // Records the step at which attempts are failing. If the step has changed, earlier probes no
  // longer apply, so the prober starts over.
  void NoteFailedStep(Attempt::Step step, std::optional<Dial::Failure> how);
  // Records how long the latest failure took to appear. A later step that gets no answer replaces
  // that failure in the report only after the step has gone unanswered for twice `took`.
  void NoteTimeToFail(absl::Duration took) { run_.time_to_fail = took; }
  // Counts one more failed attempt. The report counts failures by cause, and the cause may be known
  // only after a probe. So the attempt is not added to the report until SettleCounts().
  void CountFailedAttempt() { ++unsettled_failures_; }
  void SettleCounts();
  // Forgets the current run of failures. Call this when a connection is made or lost, since earlier
  // failures then say nothing about later ones.
  void BeginNewRun() { run_ = {}; }

  // Diagnoses `seen`, and stores the result as the report's failure.
  void Record(const Observation& seen, Time now);
  // Like Record(), for an attempt's own result. Does nothing if an identical result was recorded
  // within the last second, since explaining a refusal costs more than making the attempt.
  void RecordAttempt(Observation seen, Time now);
  // Like Record(), for a connection that has ended. Use it when it is not known which side closed
  // the connection.
  void RecordLoss(const std::optional<Address>& peer, Time now);

  // ---- Probes

  Prober& prober() { return prober_; }
  const Prober& prober() const { return prober_; }
  // `is_attempt` is true if the probe runs instead of a scheduled attempt.
  void StartProbe(bool is_attempt, Time now);
  bool latest_probe_is_attempt() const { return run_.probe_is_attempt; }
  // True if probes must replace scheduled attempts rather than add to them. That is so when the
  // user has chosen the backoff, and the peer closes connections without sending a byte. An extra
  // probe would learn little from such a peer, and would connect more often than the user's backoff
  // allows.
  bool ProbesTakeAttemptsPlace() const;

  // ---- Steps that get no answer ("silence")

  // Call this when a step begins. It schedules ReviewSilence() for soon afterwards.
  void ExpectSilence(Time now);
  // Call this when no step is under way. It unschedules ReviewSilence(), unless a probe is running.
  void StopExpectingSilence();
  Time review_silence_at() const { return run_.review_silence_at; }
  // Records an unanswered step or probe as the failure, and starts a probe if a handshake has long
  // been unanswered. Returns true if the failure is worth logging.
  bool ReviewSilence(const std::optional<StepUnderWay>& step, Time now);
  // Ensures that the report has a recent failure, to return to a waiting thread or an RPC that is
  // about to stop waiting for the connection. `lost_server` is the peer of the last connection, if
  // no attempt has been made since that connection ended.
  void Conclude(const std::optional<StepUnderWay>& step, const std::optional<Address>& lost_server,
                Time now);

  // ---- Queries

  // Returns the step at which attempts are failing, or nullopt if none has failed since a
  // connection was last made or lost.
  std::optional<Attempt::Step> failed_step() const { return run_.step; }
  bool HasCause(Cause cause) const { return report_.failure && report_.failure->cause == cause; }
  // Returns true if the target is on this machine, and nothing is listening at its address.
  bool IsRefusedLocally() const;
  // Returns true if handshakes are failing for a reason that will not go away by itself before
  // `deadline`.
  bool IsHopeless(Time deadline, Time now) const;

 private:
  // What is known of the failures since a connection was last made or lost.
  struct Run {
    std::optional<Attempt::Step> step;
    // How the handshake failed. Set only if `step` is kHandshake.
    std::optional<Dial::Failure> how;
    absl::Duration time_to_fail;
    Time hopeless_until;
    Time review_silence_at = kNever;
    bool probe_is_attempt = false;
    // If the report's failure came from RecordAttempt(), the result that was recorded, and when.
    std::vector<AddressObservation> recorded_attempt;
    Time recorded_attempt_at;
  };

  // Something that has had no answer yet: a probe, or else the step under way.
  struct Silence {
    absl::Duration length;
    std::function<Observation()> read;
  };

  bool IsProbingHandshake(const std::optional<StepUnderWay>& step) const;
  bool ProbeExplains(const StepUnderWay& handshake) const;
  std::optional<Silence> FindSilence(const std::optional<StepUnderWay>& step, Time now) const;
  // Records `silence` (an unanswered step or probe) as the report's failure, and returns true, if
  // it has lasted at least `least` and at least twice as long as the latest failure took to appear.
  // A shorter silence is recorded only if the report has no failure yet.
  bool RecordSilence(const Silence& silence, absl::Duration least, Time now);
  void ProbeSilentHandshake(const StepUnderWay& handshake, Time now);

  const Context& context_;
  const AddressBook& book_;
  Report& report_;
  Prober prober_{context_};
  Run run_;
  int64_t unsettled_failures_ = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_FAILURE_ACCOUNT_H_
