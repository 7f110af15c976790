#ifndef REDIAL_LOG_REPEAT_FILTER_H_
#define REDIAL_LOG_REPEAT_FILTER_H_

#include <algorithm>
#include <cstdint>
#include <optional>

#include "redial/event.h"

namespace redial::internal {

// Folds repeated failures. A new cause is always shown, and an old one each time the outage has
// doubled in length. Pure: time comes from the events.
class RepeatFilter {
 public:
  // Whether to show `event`. If so, sets its count of repeats.
  bool Admit(Event& event) {
    const bool due = event.elapsed >= due_ && event.attempt > attempt_;
    if (event.type == Event::Type::kAttemptFailed && event.cause == cause_ && !due) return false;
    event.repeats = std::max<int64_t>(event.attempt - attempt_ - 1, 0);
    attempt_ = event.attempt;
    cause_ = event.cause;
    if (due) due_ = std::max(kRepeatNoSoonerThan, 2 * event.elapsed);
    return true;
  }

  // Whether anything has been shown.
  bool used() const { return cause_.has_value(); }

 private:
  static constexpr absl::Duration kRepeatNoSoonerThan = absl::Seconds(2);

  std::optional<Cause> cause_;
  int64_t attempt_ = 0;
  absl::Duration due_;
};

}  // namespace redial::internal

#endif  // REDIAL_LOG_REPEAT_FILTER_H_
