#ifndef REDIAL_OPTIONS_BACKOFF_CHANGES_H_
#define REDIAL_OPTIONS_BACKOFF_CHANGES_H_

#include <algorithm>
#include <optional>

#include "redial/backoff.h"

namespace redial::internal {

// The fields of a Backoff that command-line flags, environment variables or channel arguments have
// set.
struct BackoffChanges {
  std::optional<absl::Duration> initial;
  std::optional<absl::Duration> max;
  std::optional<double> multiplier;
  std::optional<double> jitter;

  // Copies each field that is set in this struct to `changed`. If `changed` is empty and there is
  // something to copy, starts from a default Backoff. If only one of `initial` and `max` is set,
  // the other is adjusted if necessary to keep initial <= max.
  void ApplyTo(std::optional<Backoff>& changed) const {
    if (!initial && !max && !multiplier && !jitter) return;
    Backoff& backoff = changed ? *changed : changed.emplace();
    const bool short_max = max > absl::ZeroDuration() && max < backoff.initial;
    backoff.initial = initial.value_or(short_max ? *max : backoff.initial);
    backoff.max = max.value_or(std::max(backoff.max, backoff.initial));
    backoff.multiplier = multiplier.value_or(backoff.multiplier);
    backoff.jitter = jitter.value_or(backoff.jitter);
  }
};

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_BACKOFF_CHANGES_H_
