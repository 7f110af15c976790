#ifndef REDIAL_BACKOFF_H_
#define REDIAL_BACKOFF_H_

#include <absl/time/time.h>

namespace redial {

// Delay n, from the start of one attempt to the start of the next, is
//   min(max, initial * multiplier^n) * (1 - jitter * U[0,1)).
struct Backoff {
  absl::Duration initial = absl::Milliseconds(100);
  double multiplier = 2;
  absl::Duration max = absl::Seconds(2);
  double jitter = 0.5;

  // For a server on this machine, where a refused attempt costs almost nothing.
  static Backoff Local() { return {absl::Milliseconds(5), 1.5, absl::Milliseconds(28), 0.2}; }
  // For a server that many clients share. The same as Backoff{}.
  static Backoff Remote() { return {}; }
  // The figures that gRPC itself uses.
  static Backoff GrpcSpec() { return {absl::Seconds(1), 1.6, absl::Seconds(120), 0.2}; }
};

}  // namespace redial

#endif  // REDIAL_BACKOFF_H_
