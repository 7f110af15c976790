#ifndef REDIAL_SUPERVISOR_PROBER_H_
#define REDIAL_SUPERVISOR_PROBER_H_

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>

#include "supervisor/attempt.h"

namespace redial::internal {

// Schedules and runs probes: step-by-step examinations of each address that find why a handshake
// fails. A probe makes connections that the server sees, so probes grow rarer as the failures go
// on.
class Prober {
 public:
  explicit Prober(const Context& context) : context_(context) {}

  // Whether another probe may start now. `attempt` is the total number of attempts so far.
  bool IsDue(Time now, int64_t attempt) const {
    return !probe_ && now >= due_at_ && attempt >= due_attempt_;
  }

  void Start(ProbeOrder order, Time now, int64_t attempt) {
    began_ = now;
    due_at_ = now + std::exchange(gap_, std::min(2 * gap_, kLongestGap));
    due_attempt_ = attempt + kAttemptsPerProbe;
    probe_ = context_.world.StartProbe(std::move(order), [this](Observation seen) {
      result_ = std::move(seen);
      probe_.reset();
      context_.on_news();
    });
  }

  // Cancels any probe, and makes the next due at once.
  void StartOver() {
    probe_.reset();
    result_.reset();
    due_at_ = {};
    due_attempt_ = 0;
    gap_ = kFirstGap;
  }

  std::optional<Observation> TakeResult() { return std::exchange(result_, std::nullopt); }
  bool running() const { return probe_ != nullptr; }
  // Whether any probe has started since StartOver() was last called.
  bool has_started() const { return due_attempt_ > 0; }
  Time began() const { return began_; }
  Observation SeenSoFar() const { return probe_->SeenSoFar(); }

 private:
  static constexpr int kAttemptsPerProbe = 3;
  static constexpr absl::Duration kFirstGap = absl::Seconds(1);
  static constexpr absl::Duration kLongestGap = absl::Seconds(8);

  const Context& context_;
  std::unique_ptr<Probe> probe_;
  std::optional<Observation> result_;
  Time began_;
  Time due_at_;
  int64_t due_attempt_ = 0;
  absl::Duration gap_ = kFirstGap;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_PROBER_H_
