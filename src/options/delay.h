#ifndef REDIAL_OPTIONS_DELAY_H_
#define REDIAL_OPTIONS_DELAY_H_

#include <algorithm>
#include <cmath>
#include <cstdint>

#include <absl/time/time.h>

#include "redial/backoff.h"

namespace redial::internal {

// Uniform numbers in [0, 1), by SplitMix64. Each connection has its own generator, so SplitMix64
// was chosen for its small state of one word.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  double Next() {
    uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return static_cast<double>((bits ^ (bits >> 31)) >> 11) * 0x1p-53;
  }

 private:
  uint64_t state_;
};

// Returns backoff delay number `n`, counted from zero. `uniform` is a random number in [0, 1).
// Jitter is applied after the delay is capped at `backoff.max`, so that clients which have reached
// the cap still get different delays. If std::pow() overflows, it returns infinity, and the cap
// applies.
inline absl::Duration Delay(const Backoff& backoff, int64_t n, double uniform) {
  const double growth = std::pow(backoff.multiplier, static_cast<double>(n));
  return std::min(backoff.max, backoff.initial * growth) * (1 - backoff.jitter * uniform);
}

// A lower bound for delays, because a delay of zero would make a busy loop.
constexpr absl::Duration kShortestDelay = absl::Microseconds(100);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_DELAY_H_
