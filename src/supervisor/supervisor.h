#ifndef REDIAL_SUPERVISOR_SUPERVISOR_H_
#define REDIAL_SUPERVISOR_SUPERVISOR_H_

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "options/destination.h"
#include "supervisor/delays.h"
#include "supervisor/event_emitter.h"
#include "supervisor/latest_answer.h"
#include "supervisor/probe_schedule.h"
#include "supervisor/world.h"

namespace redial::internal {

// One connection's state machine: it decides where and when gRPC connects, when calls go through,
// and when a wait ends. It does no I/O, and reads no clock but the world's. Not thread-safe.
// docs/architecture.md has the diagram.
class Supervisor {
 public:
  // The fields of Options that bear on it.
  struct Settings {
    std::optional<Backoff> backoff;
    absl::Duration timeout = absl::InfiniteDuration();
    absl::Duration outage_timeout = absl::InfiniteDuration();
    absl::Duration attempt_timeout = absl::Seconds(5);
    int max_attempts = 0;
    bool stop_on_tls_error = true;
    bool calls_wait = true;
    bool follow_health = false;
    bool has_on_connect = false;
    bool reconnect = true;
  };

  // A wait can stop in any state from kBackingOff to kNotReady, and the attempts go on.
  enum class State {
    // gRPC is not connected.
    kBackingOff,  // the next attempt begins at `next_attempt_at_`
    kLookingUp,   // awaits LookedUp
    kKnocking,    // awaits Knocked, for the addresses in `untried_`
    kDialling,    // awaits Connected or DialFailed, for `dialled_`
    // gRPC is connected.
    kCheckingHealth,    // awaits HealthSeen
    kRunningOnConnect,  // awaits OnConnectReturned
    kNotReady,          // one of those two failed; they start again at `next_attempt_at_`
    kReady,             // no wait is under way, and no timer is set
    // Nothing more is asked of the world.
    kLost,  // `reconnect` is off, and the connection has ended
    kClosed,
  };

  // A connection that lasts this long, or answers a call, starts the backoff over.
  static constexpr absl::Duration kStableAfter = absl::Seconds(2);
  // A silent look-up leaves the last answer in force after this long.
  static constexpr absl::Duration kLookupPatience = absl::Seconds(1);
  // What a process that was suspended past its deadline gets for one more attempt.
  static constexpr absl::Duration kLastAttemptAfterSuspension = absl::Seconds(1);

  // `to` and `world` must outlive it. The first wait counts from `began`, and the first input
  // starts it.
  Supervisor(const Destination& to, const Settings& settings, World& world, Time began,
             uint64_t seed);

  // Must not be called from within one of the world's methods.
  void Handle(const Input& input);

  State state() const { return state_; }
  // Whether a call may use a connection that gRPC has made to `address`, asked or not. Unset until
  // the name has been looked up.
  std::optional<bool> Allows(const Address& address) const;

 private:
  using Step = ProbeSchedule::Step;

  // What the report does not hold of the present wait.
  struct Wait {
    Time deadline = kNever;
    StopReason reason_at_deadline = StopReason::kTimeout;
    Time final_probe_at = kNever;  // so that the cause reported at the deadline is a recent one
    int64_t max_attempts = 0;
    bool failed = false;      // an attempt has
    bool suspended = false;   // the process was, past the deadline, which has been moved
    bool extra_dial = false;  // a probe found the server when no attempt was left
  };

  // supervisor.cc: time, and the waits.
  void On(const TimePassed& /*unused*/) {}
  void On(const CallHeld& /*unused*/);
  void On(const CloseAsked& /*unused*/);
  void BeginWait(absl::Duration budget, int max_attempts);
  void AllowForSuspension();
  void RunDueSteps();
  std::optional<StopReason> ReasonToStop() const;
  void Stop(StopReason reason);
  void Finish(State state);
  void CountOutage();
  Time WakeTime() const;
  Admission ChooseAdmission() const;
  void CheckInvariants() const;
  bool IsConnected() const { return state_ >= State::kCheckingHealth && state_ <= State::kReady; }
  bool IsPausing() const { return state_ == State::kBackingOff || state_ == State::kNotReady; }
  bool IsWaiting() const { return state_ < State::kReady; }
  bool OutOfAttempts() const;
  // Whether calls need more than a connection.
  bool CallsNeedReady() const { return settings_.has_on_connect || settings_.follow_health; }

  // attempts.cc: from the look-up to a connection.
  void On(const LookedUp& result);
  void On(const Knocked& result);
  void On(const DialFailed& result);
  void BeginAttempt();
  void CountAttempt();
  RequestId Enter(State state);
  void StartLookup(RequestId request);
  Time LookupDeadline() const;
  void TryAddresses(const Lookup& lookup);
  void Knock();
  void Dial(const std::optional<Address>& address);
  void FailAttempt(Step step);

  // readiness.cc: from a connection to kReady, and back.
  void On(const Connected& news);
  void On(const Disconnected& news);
  void On(const HealthSeen& result);
  void On(const OnConnectReturned& result);
  void CheckHealth();
  void RunOnConnect();
  void BecomeReady();
  void AdmitCalls();
  void BeginOutage();

  // failures.cc: the best account of why it is not ready.
  void On(const Probed& result);
  void StartProbe();
  void ExplainSilence(bool must);
  void Record(const Observation& seen);
  void LogFailure();
  bool IsRefusedLocally() const;
  Observation SeenOfStep() const;

  const Destination& to_;
  const Settings settings_;
  World& world_;
  Report report_;
  EventEmitter events_{to_, report_};
  Delays delays_;
  LatestAnswer answer_;

  State state_ = State::kBackingOff;
  Wait wait_;
  Time now_;
  Time wake_at_ = kNever;
  RequestId last_request_ = 0;

  // The attempt.
  RequestId awaited_ = 0;  // the request whose result ends the present state
  Time attempt_began_;
  Time step_began_;
  Time next_attempt_at_;
  Time look_up_again_at_ = kNever;  // while a knock is silent, in case the name moves
  std::vector<Address> untried_;
  std::optional<Address> dialled_;
  bool a_dial_failed_ = false;
  std::unique_ptr<Observer> knock_;
  Job step_;  // the health check, or on_connect
  // The oldest look-up is kept beside the newest, so that a slow name server gets to answer.
  std::array<std::pair<RequestId, Job>, 2> lookups_;

  // What earlier attempts have taught.
  int silent_dials_ = 0;                   // in a row, to `dialled_`
  std::optional<Address> proven_;          // a probe has connected to it
  std::optional<Address> unhealthy_;       // a knock has, but it was not serving
  std::optional<Address> last_connected_;  // it needs no verifying
  bool call_may_skip_delay_ = true;

  // The connection.
  Time connected_at_;
  bool admitting_ = false;
  Health health_;
  std::pair<RequestId, Job> health_follower_;

  // The failure.
  ProbeSchedule probes_;
  std::unique_ptr<Observer> probe_;
  RequestId probe_request_ = 0;
  Time probe_began_;
  Time explain_at_ = kNever;               // what is silent then is taken as the failure
  absl::Duration failure_took_;            // silence shorter than twice this is no news
  Time hopeless_until_;                    // waiting cannot help before then
  std::optional<Observation> last_knock_;  // if the failure came from it
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_SUPERVISOR_H_
