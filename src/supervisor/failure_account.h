#ifndef REDIAL_SUPERVISOR_FAILURE_ACCOUNT_H_
#define REDIAL_SUPERVISOR_FAILURE_ACCOUNT_H_

#include <functional>
#include <optional>
#include <vector>

#include "diagnosis/report.h"
#include "supervisor/attempt.h"
#include "supervisor/prober.h"

namespace redial::internal {

// The best account of why a connection is not ready. It keeps that in the report's `failure`, and
// counts the report's `failed_attempts` by cause. There are three sources: an attempt's own result,
// a probe, and a step that stays silent. The supervisor decides what follows from a failure, and
// when it is logged. Not thread-safe.
class FailureAccount {
 public:
  // An attempt, a health check or an on_connect that has begun and has no result yet.
  struct StepUnderWay {
    Time began;
    bool is_handshake = false;
    std::function<Observation()> read;
  };

  // All three must outlive it.
  FailureAccount(const Context& context, const AddressBook& book, Report& report)
      : context_(context), book_(book), report_(report) {}

  // ---- What has happened

  // Says at which step attempts are failing. A change of step makes earlier probes worthless.
  void NoteFailedStep(Attempt::Step step, std::optional<Dial::Failure> how);
  // Says how long the latest failure took to show. Silence is no news until it is twice as long.
  void NoteTimeToFail(absl::Duration took) { run_.time_to_fail = took; }
  // Counts one more failed attempt. Its cause may be known only after a probe, so it is not put in
  // the report until SettleCounts().
  void CountFailedAttempt() { ++unsettled_failures_; }
  void SettleCounts();
  // A connection has been made or lost, so the failures before it say nothing of those to come.
  void BeginNewRun() { run_ = {}; }

  // Each of these replaces the report's failure.
  void Record(const Observation& seen, Time now);
  // The same for an attempt's own result. This does nothing if that is just as it was a moment ago,
  // since explaining a refusal costs more than making the attempt.
  void RecordAttempt(Observation seen, Time now);
  // For a connection that has ended, when it is not known which side ended it.
  void RecordLoss(const std::optional<Address>& peer, Time now);

  // ---- Probes

  Prober& prober() { return prober_; }
  const Prober& prober() const { return prober_; }
  // `is_attempt` is true if the probe has an attempt's place in the schedule.
  void StartProbe(bool is_attempt, Time now);
  bool latest_probe_is_attempt() const { return run_.probe_is_attempt; }
  // A peer that hangs up without a word has told the attempt nearly all that a probe could learn.
  // So where the user has chosen the schedule that a server is to see, it sees no more than that.
  bool ProbesTakeAttemptsPlace() const;

  // ---- Silence

  // A step has begun, so ReviewSilence is due soon.
  void ExpectSilence(Time now);
  // No step is under way, so ReviewSilence is due only if a probe is.
  void StopExpectingSilence();
  Time review_silence_at() const { return run_.review_silence_at; }
  // Records what is silent, and starts a probe for a handshake that has been silent for long. Gives
  // true if the failure is worth logging.
  bool ReviewSilence(const std::optional<StepUnderWay>& step, Time now);
  // For a wait or a call that is about to end: sees to it that the report has a failure, and a
  // recent one. `lost_server` is the peer of the last connection, if no attempt has followed it.
  void Conclude(const std::optional<StepUnderWay>& step, const std::optional<Address>& lost_server,
                Time now);

  // ---- What it comes to

  // Unset if no attempt has failed in this run.
  std::optional<Attempt::Step> failed_step() const { return run_.step; }
  bool HasCause(Cause cause) const { return report_.failure && report_.failure->cause == cause; }
  // Whether nothing listens on a target that is on this machine.
  bool IsRefusedLocally() const;
  // Whether handshakes fail for a reason that waiting cannot end before `deadline`.
  bool IsHopeless(Time deadline, Time now) const;

 private:
  // What is known of the failures since a connection was last made or lost.
  struct Run {
    std::optional<Attempt::Step> step;
    std::optional<Dial::Failure> how;  // if that step is the handshake
    absl::Duration time_to_fail;
    Time hopeless_until;
    Time review_silence_at = kNever;
    bool probe_is_attempt = false;
    // The attempt's result that the report's failure was made from, if it was, and when.
    std::vector<AddressObservation> recorded_attempt;
    Time recorded_attempt_at;
  };

  // Something that has had no answer yet: a probe, or else the step under way.
  struct Silence {
    absl::Duration length;
    std::function<Observation()> read;
  };

  bool IsProbingHandshake(const std::optional<StepUnderWay>& step) const;
  std::optional<Silence> FindSilence(const std::optional<StepUnderWay>& step, Time now) const;
  // Records the silence if it has lasted at least `least`, and much longer than failures have been
  // taking, and then gives true. A shorter one is recorded only if there is no failure yet.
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
