#ifndef REDIAL_SUPERVISOR_PROBE_SCHEDULE_H_
#define REDIAL_SUPERVISOR_PROBE_SCHEDULE_H_

#include <algorithm>
#include <cstdint>

#include "runtime/system.h"

namespace redial::internal {

// Decides which failed attempts are followed by a probe. A server sees a probe, so they grow rarer
// while attempts keep failing at the same step.
class ProbeSchedule {
 public:
  enum class Step {
    kNone,
    kKnock,  // it explains itself; a probe only checks that gRPC agrees
    kDial,   // only a probe can say why
  };

  // True if the previous attempt failed at another step.
  bool FailedAt(Step step, Time now) {
    if (std::exchange(step_, step) == step) return false;
    gap_ = step == Step::kDial ? kFirstGap : 2 * kFirstCheckAfter;
    due_at_ = step == Step::kDial ? now : now + kFirstCheckAfter;
    due_attempt_ = 0;
    return true;
  }

  bool IsDue(Time now, int64_t attempt) const { return now >= due_at_ && attempt >= due_attempt_; }

  void Started(Time now, int64_t attempt) {
    due_at_ = now + gap_;
    due_attempt_ = attempt + kAttemptsPerProbe;
    gap_ = std::min(2 * gap_, step_ == Step::kKnock ? kLongestCheckGap : kLongestGap);
  }

  Step step() const { return step_; }

 private:
  static constexpr int kAttemptsPerProbe = 3;
  static constexpr absl::Duration kFirstGap = absl::Seconds(1);
  static constexpr absl::Duration kLongestGap = absl::Seconds(8);
  static constexpr absl::Duration kFirstCheckAfter = absl::Seconds(2);
  static constexpr absl::Duration kLongestCheckGap = absl::Minutes(1);

  Step step_ = Step::kNone;
  Time due_at_;
  int64_t due_attempt_ = 0;
  absl::Duration gap_ = kFirstGap;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_PROBE_SCHEDULE_H_
