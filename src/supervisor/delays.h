#ifndef REDIAL_SUPERVISOR_DELAYS_H_
#define REDIAL_SUPERVISOR_DELAYS_H_

#include <algorithm>
#include <cstdint>
#include <optional>

#include "options/delay.h"

namespace redial::internal {

// Generates the randomized backoff delays between one connection's attempts.
class Delays {
 public:
  Delays(const std::optional<Backoff>& backoff, uint64_t seed) : backoff_(backoff), random_(seed) {}

  // How far the previous attempt got. With kNoAddress and kRefusedLocally it reached no server, so
  // retrying sooner adds no load on one.
  enum class Reach { kNoAddress, kRefusedLocally, kNetwork };

  // Returns the next delay. `pollers` is how many connections in this process are polling a
  // loopback port that refuses them. If the user chose the backoff, both arguments are ignored.
  absl::Duration Next(Reach reach = Reach::kNetwork, int pollers = 0) {
    if (backoff_) return Draw(*backoff_, drawn_++);
    Backoff remote = Backoff::Remote();
    if (reach == Reach::kNoAddress) remote.max = kLongestBetweenLookUps;
    if (reach != Reach::kRefusedLocally) return Draw(remote, drawn_++);
    const double slowest = absl::FDivDuration(remote.max, Backoff::Local().max);
    return Draw(Backoff::Local(), drawn_locally_++) *
           std::clamp(pollers / kPollersAtFullSpeed, 1.0, slowest);
  }

  // Returns the longest delay that Next() could return now.
  absl::Duration Longest() const { return Delay(backoff_.value_or(Backoff::Remote()), drawn_, 0); }

  void StartOver() { drawn_ = drawn_locally_ = 0; }

 private:
  // If more connections than this are polling loopback ports that refuse them, each polls more
  // slowly, so that their total cost stays the same.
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
