#include "supervisor/waits.h"

#include <map>
#include <set>

#include "diagnosis/status.h"
#include "runtime/process.h"

namespace redial::internal {
namespace {

// A wait for several targets is bound to fail once one target is closed or has a permanent error.
// The wait is then cut short, to at most this much longer. The remaining time lets the other
// targets connect or fail, so that the error can describe them too.
constexpr absl::Duration kWaitForOtherCauses = absl::Seconds(1);
// WaitForAny() prefers targets that come earlier in its list, and gives them this head start. A
// target's head start counts from when it began connecting, and ends early if the target fails.
constexpr absl::Duration kWaitForEarlierTarget = absl::Milliseconds(250);

// Tracks which of `states` have changed, so that a thread that waits for many connections need not
// reread them all each time it wakes.
class Changes {
 public:
  explicit Changes(const States& states) {
    for (size_t index = 0; index < states.size(); ++index) {
      inbox_->Add(index);
      subscriptions_.push_back(
          states[index]->Subscribe([inbox = inbox_, index] { inbox->Add(index); }));
    }
  }

  // Blocks until some states have changed, and returns their indexes. The first call returns every
  // index. Returns an empty list if `deadline` passes first.
  std::vector<size_t> Next(Time deadline) {
    if (std::exchange(begun_, true) && Now() >= deadline) return {};
    const MutexLock lock(inbox_->mutex);
    while (inbox_->changed.empty() && inbox_->arrived.WaitUntil(inbox_->mutex, deadline)) {
    }
    return std::exchange(inbox_->changed, {});
  }

 private:
  struct Inbox {
    void Add(size_t index) {
      MutexLock lock(mutex);
      changed.push_back(index);
      lock.Unlock();
      arrived.Signal();
    }

    Mutex mutex;
    CondVar arrived;
    std::vector<size_t> changed ABSL_GUARDED_BY(mutex);
  };

  // The subscriptions share this, because one can still fire just after it has been ended.
  const std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  bool begun_ = false;
  std::vector<Job> subscriptions_;
};

bool IsClosed(const Report& report) { return report.stopped == StopReason::kClosed; }

// Waits up to `limit` for all of `states`. Returns the diagnoses of the connections that did not
// become ready, in the order of `states`.
std::vector<Diagnosis> AwaitMissing(const States& states, absl::Duration limit, bool since_open) {
  struct Progress {
    std::optional<int64_t> ready_before;
    bool settled = false;
    std::optional<Diagnosis> failure;
  };
  std::vector<Progress> progress(states.size());
  Time deadline = Now() + limit;
  Changes changes(states);
  std::vector<size_t> changed;
  for (size_t left = states.size(); left > 0 && !(changed = changes.Next(deadline)).empty();) {
    for (const size_t index : changed) {
      Progress& one = progress[index];
      if (one.settled) continue;
      const Report report = states[index]->report();
      if (!one.ready_before) one.ready_before = since_open ? 0 : report.times_ready;
      const bool ready =
          !IsClosed(report) && (report.ready || report.times_ready > *one.ready_before);
      if (!ready && !report.stopped) continue;
      one.settled = true;
      --left;
      if (ready) continue;
      one.failure = states[index]->ToFailure(report);
      // A target that merely runs out of time or attempts does not cut the wait short.
      if (report.stopped != StopReason::kTimeout && report.stopped != StopReason::kAttemptLimit) {
        deadline = std::min(deadline, Now() + kWaitForOtherCauses);
      }
    }
  }
  std::vector<Diagnosis> missing;
  for (size_t index = 0; index < states.size(); ++index) {
    Progress& one = progress[index];
    if (const Report report = states[index]->report();
        !one.settled && (!report.ready || IsClosed(report))) {
      one.failure = states[index]->ToFailure(report);
    }
    if (one.failure) missing.push_back(*std::move(one.failure));
  }
  return missing;
}

size_t Count(const std::vector<Diagnosis>& missing, std::optional<StopReason> reason) {
  return std::count_if(missing.begin(), missing.end(),
                       [&](const Diagnosis& one) { return one.stopped == reason; });
}

}  // namespace

absl::Status WaitForOne(const PublishedState& state, absl::Duration limit, bool since_open) {
  if (Forked()) return ForkedError();
  const std::vector<Diagnosis> missing = AwaitMissing({&state}, limit, since_open);
  return missing.empty() ? absl::OkStatus() : ToStatus(missing[0]);
}

absl::Status WaitForAll(const States& states, absl::Duration limit, bool since_open) {
  if (Forked()) return ForkedError();
  const std::vector<Diagnosis> missing = AwaitMissing(states, limit, since_open);
  if (missing.empty()) return absl::OkStatus();
  absl::StatusCode code = absl::StatusCode::kUnavailable;
  if (Count(missing, std::nullopt) == missing.size()) code = absl::StatusCode::kDeadlineExceeded;
  if (Count(missing, StopReason::kIncurable) > 0) code = absl::StatusCode::kFailedPrecondition;
  if (Count(missing, StopReason::kClosed) > 0) code = absl::StatusCode::kCancelled;
  return ToStatus(missing, states.size(), code);
}

absl::StatusOr<size_t> WaitForAny(const States& states, absl::Duration limit) {
  if (Forked()) return ForkedError();
  if (states.empty()) return absl::InvalidArgumentError("the group has no targets");
  const Time deadline = Now() + limit;
  std::set<size_t> ready;
  std::set<size_t> waiting;
  // Targets earlier in `states` have priority, and get a head start in which to connect. This maps
  // the index of each target that has neither connected nor failed to the end of its head start.
  std::map<size_t, Time> undecided;
  Changes changes(states);
  for (Time wake_at = deadline;;) {
    for (const size_t index : changes.Next(wake_at)) {
      const Report report = states[index]->report();
      ready.erase(index);
      waiting.erase(index);
      undecided.erase(index);
      if (report.stopped) continue;
      (report.ready ? ready : waiting).insert(index);
      if (!report.ready && !report.failure) undecided[index] = report.began + kWaitForEarlierTarget;
    }
    const Time now = Now();
    while (!undecided.empty() && undecided.begin()->second <= now)
      undecided.erase(undecided.begin());
    const bool overtakable =
        !ready.empty() && !undecided.empty() && undecided.begin()->first < *ready.begin();
    if (!ready.empty() && (!overtakable || now >= deadline)) return *ready.begin();
    if (waiting.empty() || now >= deadline) break;
    wake_at = overtakable ? std::min(deadline, undecided.begin()->second) : deadline;
  }
  std::vector<Diagnosis> missing;
  for (const PublishedState* state : states) missing.push_back(state->ToFailure(state->report()));
  absl::StatusCode code =
      waiting.empty() ? absl::StatusCode::kUnavailable : absl::StatusCode::kDeadlineExceeded;
  if (Count(missing, StopReason::kIncurable) == missing.size())
    code = absl::StatusCode::kFailedPrecondition;
  if (Count(missing, StopReason::kClosed) == missing.size()) code = absl::StatusCode::kCancelled;
  return ToStatus(missing, states.size(), code);
}

}  // namespace redial::internal
