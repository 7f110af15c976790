#ifndef REDIAL_SUPERVISOR_SUPERVISOR_H_
#define REDIAL_SUPERVISOR_SUPERVISOR_H_

#include <optional>
#include <vector>

#include "log/event_emitter.h"
#include "supervisor/call_attempts.h"
#include "supervisor/delays.h"
#include "supervisor/failure_account.h"
#include "supervisor/session.h"

namespace redial::internal {

// One connection's state machine. It decides where and when gRPC connects, whether calls proceed,
// wait or fail, and when to give up waiting. The connection is always in one of three states:
// connecting (`attempt_`), connected (`session_`), or backing off. Not thread-safe.
//
// This class does no I/O itself. It is given two interfaces, which tests replace: World for the
// network and the clock, and Driver for the gRPC channel.
class Supervisor {
 public:
  // A connection that lasts this long, or answers a call, resets the backoff.
  static constexpr absl::Duration kStableAfter = absl::Seconds(2);
  // If the process was suspended past its deadline, it gets this long for one more attempt.
  static constexpr absl::Duration kLastAttemptAfterSuspension = absl::Seconds(1);

  // The timeout for the first connection counts from `began`. Connecting starts at the first
  // Update().
  Supervisor(const Context& context, Time began, uint64_t seed);

  // Does whatever is due. Call it whenever `context.on_news` is invoked, at the time that wake_at()
  // returns, and when an RPC or a thread begins to wait for the connection.
  void Update();

  Time wake_at() const { return wake_at_; }
  const Report& report() const { return report_; }
  // Returns and clears the pending events. The caller must fill in their time and target.
  std::vector<Event> TakeEvents() { return events_.Take(); }
  // Returns a description of a broken invariant, or null if all hold.
  const char* FindBrokenInvariant() const;

 private:
  // The limits of the present wait: for the first connection, or through an outage.
  struct Wait {
    Time deadline = kNever;
    StopReason reason_at_deadline = StopReason::kTimeout;
    // When to run a last diagnostic probe, so that the cause reported at the deadline is recent.
    Time final_probe_at = kNever;
    int64_t max_attempts = 0;
    // True if the process was suspended past the deadline. The deadline has then been moved, to
    // allow one more attempt.
    bool suspended = false;
    // True once one extra attempt has been made beyond the limits of this wait, because a
    // diagnostic probe had managed to connect to the server.
    bool has_made_extra_attempt = false;
    // Set when a lost connection is followed by a backoff delay, and cleared at the next attempt.
    // If gRPC asks redial for a socket while this is true, gRPC must have queued a call. The
    // attempt then starts at once.
    bool grpc_may_skip_delay = false;
  };

  // An RPC that finds no connection is "owed" one connection attempt: as on an ordinary gRPC
  // channel, the RPC is not failed until that attempt has failed. Several RPCs can wait for the
  // same attempt. This struct limits their wait in two cases: the attempt gets no answer, or the
  // attempt has failed and the cause is still being sought. Their wait for the attempt ends when
  // either deadline passes.
  struct OwedAttempt {
    // The deadline for the server to answer. It is the time at which a plain gRPC channel would
    // give up.
    Time silence_ends_at = kNever;
    // The deadline for a diagnostic probe to find out why the attempt failed, so that the RPCs can
    // be told the cause. It is kNever until the attempt has failed.
    Time cause_due_at = kNever;
  };

  // Tracks how often a proxy has rejected the password since the last connection. Logins are spaced
  // out, because too many failures can lock the account.
  struct RefusedLogins {
    int64_t count = 0;
    Time next_allowed_at;
  };

  // Defined in supervisor.cc: timing, and the start and end of each wait for a connection.
  void BeginWait(absl::Duration budget, int max_attempts);
  void AllowForSuspension();
  void RunDueSteps();
  std::optional<StopReason> ReasonToStop() const;
  void Stop(StopReason reason);
  std::optional<FailureAccount::StepUnderWay> FindStepUnderWay() const;
  // Makes sure that `report_.failure` is set and recent, because a thread or an RPC is about to
  // stop waiting for the connection and needs a reason.
  void ConcludeFailure();
  void LogFailure();
  void CountOutage();
  Time WakeTime() const;
  Admission ChooseAdmission() const;
  bool IsLost() const { return report_.stopped == StopReason::kLost; }
  bool IsWaiting() const { return !report_.ready && !IsLost(); }
  bool IsBackingOff() const;
  bool OutOfAttempts() const;

  // Defined in while_disconnected.cc: starting connection attempts, and handling their failures.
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
  void ExplainHandshake(const Observation& seen);
  void OnProbed(const Observation& seen);
  void OnProbeConnected(std::optional<Address> address);
  void BackOff(Delays::Reach reach);
  void SpaceOutLogins(const Observation& seen);

  // Defined in while_connected.cc: making a new connection ready, and handling its loss.
  void FollowChannel();
  void WatchChannel();
  void OnConnected();
  void OnDisconnected();
  void FollowSession();
  void BecomeReady();
  void BeginOutage();

  const Context context_;
  const Settings& settings_ = context_.plan.settings;
  Report report_;
  EventEmitter events_{context_.plan, report_};
  Delays delays_;
  AddressBook book_;
  FailureAccount failures_{context_, book_, report_};
  Attempt::History history_;
  // The calls that are waiting for a connection, as read at the start of Update().
  Demand demand_;
  CallAttempts calls_{demand_};
  OwedAttempt owed_;
  RefusedLogins logins_;
  Wait wait_;

  Time now_;
  Time wake_at_ = kNever;
  Time attempt_began_;
  Time next_attempt_at_;
  // True while a loopback port that refuses connections is retried at the slow backoff meant for
  // remote servers, because nothing in the program is waiting for the connection.
  bool is_polling_slowly_ = false;
  Time look_for_listener_at_ = kNever;
  bool had_listener_at_last_look_ = false;
  // An address that connects but fails the health check. It is still used if calls are waiting and
  // need no healthy server (see CallsWouldTakeAnyServer()).
  std::optional<Address> unhealthy_address_;

  std::optional<Attempt> attempt_;
  std::optional<Session> session_;
  ChannelState watched_state_ = ChannelState::kIdle;
  // Watches for the channel to leave `watched_state_`. Null once it has.
  Job watch_;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_SUPERVISOR_H_
