#ifndef REDIAL_LOG_REPEAT_FILTER_H_
#define REDIAL_LOG_REPEAT_FILTER_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>

#include "redial/event.h"
#include "runtime/system.h"

namespace redial::internal {

// Suppresses repeated failures in the log. A failure with a new cause is always logged. A failure
// with the same cause as before is logged only when the outage has doubled in length. Reads no
// clock: the time comes from the events.
class RepeatFilter {
 public:
  // Returns whether to log `event`. If so, sets `event.repeats` to the number of attempts that went
  // unlogged since the last logged event.
  bool Admit(Event& event) {
    const bool due = event.elapsed >= due_ && event.attempt > attempt_;
    if (event.type == Event::Type::kAttemptFailed && event.cause == cause_ && !due) return false;
    event.repeats = std::max<int64_t>(event.attempt - attempt_ - 1, 0);
    attempt_ = event.attempt;
    cause_ = event.cause;
    if (due) due_ = std::max(kRepeatNoSoonerThan, 2 * event.elapsed);
    return true;
  }

  // Returns true if the latest event that Admit() let into the log was a failure. Only failure
  // events have a cause.
  bool used() const { return cause_.has_value(); }

 private:
  static constexpr absl::Duration kRepeatNoSoonerThan = absl::Seconds(2);

  std::optional<Cause> cause_;
  int64_t attempt_ = 0;
  absl::Duration due_;
};

// Limits the log lines about calls that fail with the same cause. While the failures go on, the
// interval between log lines doubles.
class CallRepeatFilter {
 public:
  bool Admit(Event& event, Time now) {
    ++total_;
    if (total_ > 1 && now < shown_at_ + gap_) return false;
    gap_ =
        total_ == 1 || now > shown_at_ + 2 * gap_ ? kShortestGap : std::min(2 * gap_, kLongestGap);
    shown_at_ = now;
    event.repeats = total_ - 1 - std::exchange(shown_up_to_, total_);
    return true;
  }

  int64_t total() const { return total_; }

 private:
  static constexpr absl::Duration kShortestGap = absl::Seconds(10);
  static constexpr absl::Duration kLongestGap = absl::Minutes(10);

  int64_t total_ = 0;
  int64_t shown_up_to_ = 0;
  Time shown_at_;
  absl::Duration gap_;
};

}  // namespace redial::internal

#endif  // REDIAL_LOG_REPEAT_FILTER_H_
