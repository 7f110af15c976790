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

  // Records the step at which attempts are failing. If the step has changed, the cause must be
  // found afresh. So this cancels any running probe (a diagnostic connection), and lets the next
  // probe start without the usual delay.
  void NoteFailedStep(Attempt::Step step, std::optional<Dial::Failure> how);
  // Records how long the latest failure took to appear. A later attempt is reported as "no answer"
  // only after waiting twice that long. Otherwise, with a server that takes 3 s to fail, the report
  // would flip from the real error to "no answer" during every attempt.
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
  // Like Record(), for what a connection attempt observed, as opposed to a diagnostic probe. Does
  // nothing if the same result was recorded within the last second. A closed port can refuse many
  // attempts in a second, and diagnosing each refusal would cost more than the attempt itself.
  void RecordAttempt(Observation seen, Time now);
  // Like Record(), for a connection that has ended. Use it when it is not known which side closed
  // the connection.
  void RecordLoss(const std::optional<Address>& peer, Time now);

  // ---- Probes

  Prober& prober() { return prober_; }
  const Prober& prober() const { return prober_; }
  // Starts a probe, which makes diagnostic connections to find out why attempts are failing.
  // `is_attempt` is true if the probe runs instead of a scheduled attempt.
  void StartProbe(bool is_attempt, Time now);
  bool latest_probe_is_attempt() const { return run_.probe_is_attempt; }
  // A probe normally makes its diagnostic connections in addition to the scheduled connection
  // attempts. Returns true if each probe must replace an attempt instead. That is so when the user
  // has chosen the backoff, and the peer closes connections without sending a byte. An extra probe
  // would learn little from such a peer, and would connect more often than the user's backoff
  // allows.
  bool ProbesTakeAttemptsPlace() const;

  // ---- Steps that get no answer ("silence")

  // Call this when a step of connecting begins: a connection attempt, a health check or a
  // diagnostic probe. Schedules ReviewSilence() for soon afterwards, in case the step gets no
  // answer.
  void ExpectSilence(Time now);
  // Call this when no step is under way. It unschedules ReviewSilence(), unless a probe is running.
  void StopExpectingSilence();
  Time review_silence_at() const { return run_.review_silence_at; }
  // Checks whether `step`, or a running diagnostic probe, is still waiting for an answer. If the
  // wait has been long enough, stores "no answer" in Report::failure and returns true, which means
  // that the failure is worth logging. Also starts a probe if a handshake has long been unanswered.
  bool ReviewSilence(const std::optional<StepUnderWay>& step, Time now);
  // Makes sure that Report::failure is set and current. Call this when a thread or an RPC is about
  // to give up waiting for the connection, and needs a cause for its error. If `step` or a probe is
  // still unanswered, that may become the cause. If no cause is known, the cause is the loss of the
  // last connection. `lost_server` is that connection's peer, or nullopt if an attempt has been
  // made since.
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
    // What RecordAttempt() last recorded for each address, kept so that it can skip a repeat of the
    // same result. Record() clears this.
    std::vector<AddressObservation> recorded_attempt;
    // When `recorded_attempt` was set.
    Time recorded_attempt_at;
  };

  // A wait for an answer that has not come yet. It belongs either to a step of connecting, such as
  // the DNS look-up or the handshake, or to a diagnostic probe. `length` is how long the wait has
  // lasted, and `read` returns what has been observed so far.
  struct Silence {
    absl::Duration length;
    std::function<Observation()> read;
  };

  bool IsProbingHandshake(const std::optional<StepUnderWay>& step) const;
  bool ProbeExplains(const StepUnderWay& handshake) const;
  std::optional<Silence> FindSilence(const std::optional<StepUnderWay>& step, Time now) const;
  // If `silence` has lasted long enough, stores it in Report::failure and returns true. It must
  // have lasted at least `least`, and at least twice `run_.time_to_fail` (how long the latest
  // failure took to appear). For a shorter silence, returns false. A shorter silence is still
  // stored if Report::failure is empty.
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
