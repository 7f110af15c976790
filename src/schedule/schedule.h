#ifndef REDIAL_SCHEDULE_SCHEDULE_H_
#define REDIAL_SCHEDULE_SCHEDULE_H_

#include <cstdint>
#include <optional>

#include <absl/time/time.h>

#include "redial/backoff.h"
#include "redial/diagnosis.h"
#include "schedule/delay.h"

namespace redial::internal {

// Decides when one connection attempts, diagnoses and gives up. It is a pure state machine: it is
// told what happened and when, and does no I/O. Times are durations since any fixed instant.
class Schedule {
 public:
  using Time = absl::Duration;

  // An attempt unanswered for this long is worth a diagnosis.
  static constexpr absl::Duration kSilence = absl::Milliseconds(250);
  // A connection that lasts this long starts the backoff over.
  static constexpr absl::Duration kStable = absl::Seconds(2);

  struct Limits {
    std::optional<Backoff> backoff;
    absl::Duration timeout = absl::InfiniteDuration();
    absl::Duration outage_timeout = absl::InfiniteDuration();
    absl::Duration attempt_timeout = absl::Seconds(5);
    int max_attempts = 0;
    bool stop_when_incurable = true;
    bool can_peek = false;  // the server is on loopback, and does not see a knock
  };

  enum class Action {
    kNone,
    kAttempt,
    kReview,  // the attempt is still unanswered
    kPeek,    // see whether the port has closed, without connecting
    kDiagnose,
    kGiveUp,
  };

  enum class Failure {
    kRefusedLocally,
    kExplained,    // the attempt itself showed why
    kUnexplained,  // gRPC failed
    kPresumed,     // gRPC reports only the first failure of a run, so silence is taken as one
  };

  Schedule(const Limits& limits, Time now, uint64_t seed);

  // What to do now. Call until it gives kNone, and again at wake_time().
  Action Next(Time now);
  Time wake_time() const;

  // `crowd` is the number of connections in this process that loopback is refusing.
  void Failed(Time now, Failure failure, int crowd = 1);
  // A diagnosis found no address that works.
  void Diagnosed(Time now, bool incurable);
  // gRPC has connected. The attempt goes on until Ready or Failed, which a health check decides.
  void Connected(Time now);
  void Ready(Time now);
  // True if this begins a new outage.
  bool Lost(Time now);
  // A server that closes idle or old connections looks as if it flaps. So a waiting call may skip
  // the delay after a short connection, provided that the last one to do so got an answer.
  void CallWaiting(Time now);
  void CallAnswered() { may_skip_delay_ = true; }

  bool ready() const { return ready_; }
  bool pending() const { return pending_; }
  bool gave_up() const { return gave_up_; }
  StopReason stop_reason() const { return stop_reason_; }
  // These describe the latest wait or outage.
  Time began() const { return began_; }
  int64_t attempts() const { return attempts_; }
  absl::Duration delay() const { return attempt_at_ - attempted_at_; }

 private:
  static constexpr Time kNever = absl::InfiniteDuration();

  void BeginWait(Time now, absl::Duration budget, int max_attempts);
  void BeginAttempt(Time now);
  void CountAttempt(Time now);
  void PlanDiagnosis(Time at);
  void StartPeeking(Time at);
  void StopBy(Time at, StopReason reason);
  bool OutOfAttempts() const;
  absl::Duration DrawDelay();
  absl::Duration DrawLocalDelay(int crowd);

  Limits limits_;
  Random random_;
  int64_t delays_ = 0;        // drawn since the last stable connection
  int64_t local_delays_ = 0;  // the same for Backoff::Local()

  bool ready_ = false;
  bool ever_ready_ = false;
  bool gave_up_ = false;
  bool may_skip_delay_ = true;
  StopReason stop_reason_ = StopReason::kTimeout;
  Time began_;
  Time ready_at_;

  int max_attempts_ = 0;
  int64_t attempts_ = 0;
  Time attempted_at_;
  absl::Duration drawn_;  // the delay after the latest attempt, unless loopback refuses it
  bool pending_ = false;  // the latest attempt has no outcome yet
  bool self_explained_ = false;

  bool diagnosed_ = false;  // since the last failure that explained itself
  Time diagnosed_at_;
  int64_t diagnosed_attempt_ = 0;
  absl::Duration diagnosis_gap_;
  absl::Duration peek_gap_;

  Time give_up_at_ = kNever;
  Time attempt_at_ = kNever;
  Time review_at_ = kNever;
  Time peek_at_ = kNever;
  Time diagnose_at_ = kNever;
  Time last_look_at_ = kNever;
};

}  // namespace redial::internal

#endif  // REDIAL_SCHEDULE_SCHEDULE_H_
