#ifndef REDIAL_BENCH_HARNESS_H_
#define REDIAL_BENCH_HARNESS_H_

#include <algorithm>
#include <sstream>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <benchmark/benchmark.h>

#include "support/process.h"
#include "support/sockets.h"

namespace redial::bench {

using Numbers = std::vector<double>;
using test::Port;
using test::ServerProcess;

inline double Quantile(Numbers numbers, double fraction) {
  std::sort(numbers.begin(), numbers.end());
  return numbers.at(static_cast<size_t>(fraction * static_cast<double>(numbers.size() - 1)));
}
inline double Median(const Numbers& numbers) { return Quantile(numbers, 0.5); }
inline double Clock() { return absl::ToDoubleSeconds(test::Monotonic()); }
inline void Sleep(double seconds) { absl::SleepFor(absl::Seconds(seconds)); }

struct Usage {
  double time, cpu, attempts, memory_kib, threads;
};

// Drives a bench_client.
class Client {
 public:
  explicit Client(const std::string& kind) : kind(kind), process_({BENCH_CLIENT, kind}) {}

  template <typename... Words>
  Numbers Ask(const Words&... words) const {
    process_.WriteLine(absl::StrJoin({absl::StrCat(words)...}, " "));
    const std::string line = process_.ReadLine();
    if (line.size() < 2 || line.substr(line.size() - 2) != "ok") {
      throw std::runtime_error(kind + " failed: " + line);
    }
    Numbers numbers;
    std::istringstream stream(line);
    for (double number = 0; stream >> number;) numbers.push_back(number);
    return numbers;
  }

  Usage usage() const {
    const Numbers n = Ask("usage");
    return {n.at(0), n.at(1), n.at(2), n.at(3), n.at(4)};
  }

  const std::string kind;

 private:
  test::Process process_;
};

// Each benchmark is one long experiment. Its results are its counters, not its time.
inline constexpr auto kOnce = [](auto* experiment) {
  experiment->Iterations(1)->Unit(benchmark::kSecond);
};

}  // namespace redial::bench

#endif  // REDIAL_BENCH_HARNESS_H_
