#ifndef REDIAL_SUPERVISOR_SUPERVISOR_H_
#define REDIAL_SUPERVISOR_SUPERVISOR_H_

#include <optional>
#include <vector>

#include "log/event_emitter.h"
#include "supervisor/call_attempts.h"
#include "supervisor/delays.h"
#include "supervisor/prober.h"
#include "supervisor/session.h"

namespace redial::internal {

// One connection's state machine: it decides where and when gRPC connects, how things stand for
// calls, and when a wait ends. It does no I/O, and reads no clock but the world's. At any time it
// has an attempt, or a session, or is backing off. Not thread-safe.
class Supervisor {
 public:
  // A connection that lasts this long, or answers a call, starts the backoff over.
  static constexpr absl::Duration kStableAfter = absl::Seconds(2);
  // What a process that was suspended past its deadline gets for one more attempt.
  static constexpr absl::Duration kLastAttemptAfterSuspension = absl::Seconds(1);

  // The first wait counts from `began`, and the first Update starts it.
  Supervisor(const Context& context, Time began, uint64_t seed);

  // Does whatever is due. Call it on `context.on_news`, at wake_at(), and when a call or
  // anything else begins to wait.
  void Update();

  Time wake_at() const { return wake_at_; }
  const Report& report() const { return report_; }
  // They have no time or target yet.
  std::vector<Event> TakeEvents() { return events_.Take(); }
  // Null if every invariant holds. Otherwise one that does not.
  const char* FindBrokenInvariant() const;

 private:
  // What the report does not hold of the present wait.
  struct Wait {
    Time deadline = kNever;
    StopReason reason_at_deadline = StopReason::kTimeout;
    Time final_probe_at = kNever;  // so that the cause reported at the deadline is a recent one
    int64_t max_attempts = 0;
    bool suspended = false;      // the process was, past the deadline, which has been moved
    bool extra_attempt = false;  // a probe found the server when no attempt was left
    // True from a loss until the first attempt, if gRPC's asking for a socket would mean a call.
    bool grpc_may_skip_delay = false;
  };

  // The attempt that CallAttempts says is owed to calls.
  struct OwedAttempt {
    Time silence_ends_at = kNever;  // when a plain channel would fail them for want of an answer
    Time cause_due_at = kNever;     // set once it has failed, while a probe looks for the cause
  };

  // A proxy's refusals of the password since the last connection. Too many can lock the account.
  struct RefusedLogins {
    int64_t count = 0;
    Time next_allowed_at;
  };

  // What the report does not hold of the latest failure.
  struct Trouble {
    std::optional<Attempt::Step> step;  // unset if no attempt has failed since the last connection
    std::optional<Dial::Failure> how;
    std::optional<Address> unhealthy;  // it connects, for a call that cannot wait for health
    absl::Duration took;               // silence shorter than twice this is no news
    Time hopeless_until;               // waiting cannot help before then
    Time explain_at = kNever;          // what is silent then is taken as the failure
    bool probe_is_attempt = false;     // the latest probe has an attempt's place in the schedule
    bool has_seen_listener = false;    // at the latest LookForListener
    // An attempt's own account, which costs more to explain than a refused attempt costs to make.
    std::vector<AddressObservation> explained;
    Time explained_at;
  };

  // supervisor.cc: time, and the waits.
  void BeginWait(absl::Duration budget, int max_attempts);
  void AllowForSuspension();
  void RunDueSteps();
  std::optional<StopReason> ReasonToStop() const;
  void Stop(StopReason reason);
  void CountOutage();
  Time WakeTime() const;
  Admission ChooseAdmission() const;
  bool IsLost() const { return report_.stopped == StopReason::kLost; }
  bool IsWaiting() const { return !report_.ready && !IsLost(); }
  bool IsBackingOff() const;
  bool OutOfAttempts() const;

  // attempts.cc: when attempts begin, and what follows one that fails.
  void FollowDemand();
  void HurryForNews();
  void KeepCallsThroughSilence();
  void ConcludeForCalls();
  bool IsAwaited();
  void LookForListener();
  void CountAttempt();
  void BeginAttempt();
  void StartAttempt(std::optional<Address> chosen = std::nullopt);
  void FollowAttempt();
  bool CallsWouldTakeAnyServer();
  bool AttemptsAreFree() const;
  void BackOff(Delays::Reach reach);
  void SpaceOutLogins(const Observation& seen);

  // sessions.cc: from a connection to being ready, and back.
  void FollowChannel();
  void WatchChannel();
  void OnConnected();
  void OnDisconnected();
  void FollowSession();
  void BecomeReady();
  void BeginOutage();

  // failures.cc: the best account of why it is not ready.
  void SetTrouble(Attempt::Step step, std::optional<Dial::Failure> how);
  void RecordAttempt(Observation seen);
  void ExplainHandshake(const Observation& seen);
  bool ProbesTakeAttemptsPlace() const;
  void StartProbe(bool is_attempt = false);
  void OnProbed(const Observation& seen);
  void ExplainSilence(bool must);
  void Record(const Observation& seen);
  void CountFailures();
  void LogFailure();
  bool IsRefusedLocally() const;
  Observation SeenOfLoss(const std::optional<Address>& peer) const;

  const Context context_;
  const Settings& settings_ = context_.plan.settings;
  Report report_;
  int64_t failures_without_cause_ = 0;
  EventEmitter events_{context_.plan, report_};
  Delays delays_;
  AddressBook book_;
  Prober prober_{context_};
  Attempt::Lessons lessons_;
  Demand demand_;  // as of this Update
  CallAttempts calls_{demand_};
  OwedAttempt owed_;
  RefusedLogins logins_;
  Wait wait_;
  Trouble trouble_;

  Time now_;
  Time wake_at_ = kNever;
  Time attempt_began_;
  Time next_attempt_at_;
  // True while a loopback port that refuses is dialled slowly, because nothing waits for it.
  bool is_polling_slowly_ = false;
  Time look_for_listener_at_ = kNever;

  std::optional<Attempt> attempt_;
  std::optional<Session> session_;
  ChannelState watched_state_ = ChannelState::kIdle;
  Job watch_;  // null once the channel has left that state
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_SUPERVISOR_H_
