#ifndef REDIAL_SUPERVISOR_DELAYS_H_
#define REDIAL_SUPERVISOR_DELAYS_H_

#include <algorithm>
#include <cstdint>
#include <optional>

#include "options/delay.h"

namespace redial::internal {

// Draws the delays between one connection's attempts.
class Delays {
 public:
  Delays(const std::optional<Backoff>& backoff, uint64_t seed) : backoff_(backoff), random_(seed) {}

  absl::Duration Next() { return Draw(backoff_.value_or(Backoff::Remote()), drawn_++); }

  // After loopback has refused, which costs no server anything. `pollers` is how many connections
  // in this process it is refusing. A backoff that the user chose is never altered.
  absl::Duration NextLocal(int pollers) {
    if (backoff_) return Next();
    const double slowest = absl::FDivDuration(Backoff::Remote().max, Backoff::Local().max);
    return Draw(Backoff::Local(), drawn_locally_++) *
           std::clamp(pollers / kPollersAtFullSpeed, 1.0, slowest);
  }

  // After a look-up has found nothing, which never reaches the server either.
  absl::Duration NextLookUp() {
    Backoff sooner = Backoff::Remote();
    sooner.max = kLongestBetweenLookUps;
    return Draw(backoff_.value_or(sooner), drawn_++);
  }

  // The longest that Next could give now.
  absl::Duration Longest() const { return Delay(backoff_.value_or(Backoff::Remote()), drawn_, 0); }

  void StartOver() { drawn_ = drawn_locally_ = 0; }

 private:
  // Beyond this many, each polls more slowly, so that their total cost stays the same.
  static constexpr double kPollersAtFullSpeed = 32;
  static constexpr absl::Duration kLongestBetweenLookUps = absl::Seconds(1);

  absl::Duration Draw(const Backoff& backoff, int64_t n) {
    return std::max(Delay(backoff, n, random_.Next()), kShortestDelay);
  }

  const std::optional<Backoff> backoff_;
  Random random_;
  int64_t drawn_ = 0;
  int64_t drawn_locally_ = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_DELAYS_H_
