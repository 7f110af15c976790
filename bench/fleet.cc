// The real delays on simulated time: 100,000 clients lose their server together for five minutes.
#include "harness.h"
#include "supervisor/delays.h"

namespace redial::bench {
namespace {

constexpr int kFleet = 100000;
constexpr absl::Duration kOutage = absl::Minutes(5);

// Counts one client's attempts into `per_second`, and gives its lag.
double Simulate(const Backoff& backoff, uint64_t seed, Numbers& per_second) {
  internal::Delays delays(backoff, seed);
  for (absl::Duration now;; now += delays.Next()) {
    ++per_second.at(absl::ToInt64Seconds(now));
    if (now >= kOutage) return absl::ToDoubleSeconds(now - kOutage);
  }
}

void Fleet(benchmark::State& state, const Backoff& backoff) {
  const int64_t back = absl::ToInt64Seconds(kOutage);
  Numbers per_second(absl::ToInt64Seconds(kOutage + backoff.max) + 1);
  Numbers lags(kFleet);
  while (state.KeepRunning()) {
    for (int client = 0; client < kFleet; ++client) {
      lags[client] = Simulate(backoff, client, per_second);
    }
  }
  state.counters["lag_s"] = Median(lags);
  state.counters["last_back_s"] = Quantile(lags, 1);
  state.counters["first_second_attempts"] = per_second[0];
  state.counters["peak_arrivals_per_s"] =
      *std::max_element(per_second.begin() + back, per_second.end());
}

Backoff Between(double initial, double max) {
  return {absl::Seconds(initial), 2, absl::Seconds(max), 0.5};
}

BENCHMARK_CAPTURE(Fleet, remote, Backoff::Remote())->Apply(kOnce);
BENCHMARK_CAPTURE(Fleet, 1s_to_15s, Between(1, 15))->Apply(kOnce);
BENCHMARK_CAPTURE(Fleet, 10s_to_120s, Between(10, 120))->Apply(kOnce);
BENCHMARK_CAPTURE(Fleet, grpc_spec, Backoff::GrpcSpec())->Apply(kOnce);

}  // namespace
}  // namespace redial::bench
