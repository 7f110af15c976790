#include "redial/retry.h"

#include <algorithm>
#include <atomic>
#include <set>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "grpc/call_status.h"
#include "options/delay.h"
#include "options/validate.h"
#include "redial/redial.h"
#include "runtime/process.h"
#include "runtime/workers.h"

namespace redial {

struct Canceller::State {
  std::atomic<bool> cancelled = false;
  internal::Mutex mutex;
  internal::CondVar changed;
  std::set<grpc::ClientContext*> running ABSL_GUARDED_BY(mutex);
};

Canceller::Canceller() : state_(std::make_shared<State>()) {}

void Canceller::Cancel() const {
  const std::shared_ptr<State> state = state_;
  if (state->cancelled.exchange(true)) return;
  const internal::MutexLock lock(state->mutex);
  for (grpc::ClientContext* context : state->running) context->TryCancel();
  state->changed.SignalAll();
}

namespace internal {

// Cancels an attempt when time runs out. A gRPC deadline would not do, because Attempt::Progress()
// must be able to remove the limit.
struct AttemptTimer {
  Mutex mutex;
  // The context of the attempt to cancel. StopTimer() sets it to null.
  grpc::ClientContext* context ABSL_GUARDED_BY(mutex) = nullptr;
  bool fired ABSL_GUARDED_BY(mutex) = false;
  Job timer ABSL_GUARDED_BY(mutex);
};

namespace {

using grpc::Status;
using grpc::StatusCode;

std::shared_ptr<AttemptTimer> StartTimer(grpc::ClientContext* context, Time at) {
  auto limit = std::make_shared<AttemptTimer>();
  const MutexLock starting(limit->mutex);
  limit->context = context;
  limit->timer = RunAt(at, [limit] {
    Workers::ForCalls().RunEvenIfStarved([limit] {
      const MutexLock lock(limit->mutex);
      limit->fired = limit->context != nullptr;
      if (limit->fired) limit->context->TryCancel();
    });
  });
  return limit;
}

// Stops the timer, which may be null. Returns true if it had already fired.
bool StopTimer(const std::shared_ptr<AttemptTimer>& limit) {
  if (!limit) return false;
  const MutexLock lock(limit->mutex);
  limit->timer.reset();
  limit->context = nullptr;
  return limit->fired;
}

// Returns the delay that the server asks for in grpc-retry-pushback-ms, if any. A value that is not
// a non-negative integer means "do not retry", for which this returns an infinite delay.
std::optional<absl::Duration> Pushback(const grpc::ClientContext& context) {
  const auto& trailers = context.GetServerTrailingMetadata();
  const auto found = trailers.find("grpc-retry-pushback-ms");
  if (found == trailers.end()) return std::nullopt;
  int64_t milliseconds = 0;
  const bool valid = absl::SimpleAtoi({found->second.data(), found->second.size()}, &milliseconds);
  return valid && milliseconds >= 0 ? absl::Milliseconds(milliseconds) : absl::InfiniteDuration();
}

Status Stopped(StatusCode code, const Status& last, const char* why, int attempts) {
  const std::string message = absl::StrCat(last.error_message(), " (retry stopped after ", attempts,
                                           attempts == 1 ? " attempt: " : " attempts: ", why, ")");
  const std::optional<Diagnosis> diagnosis = GetDiagnosis(last);
  return diagnosis ? MakeStatus(code, message, *diagnosis, NeverSent(last))
                   : Status(code, message, last.error_details());
}

}  // namespace

class RetryLoop {
 public:
  explicit RetryLoop(const RetryPolicy& policy)
      : policy_(policy), shared_(policy.canceller.state_) {}

  Status Run(const std::function<Status(Attempt&)>& call) {
    Time deadline = Now() + policy_.timeout;
    int64_t failures = 0;
    int64_t delays = 0;
    Status status;
    int number = 0;
    bool may_have_sent = false;
    while (!shared_->cancelled) {
      Attempt attempt(this, number += number < std::numeric_limits<int>::max() ? 1 : 0);
      status = RunOnce(call, attempt, deadline);
      // The caller takes NeverSent() to cover every attempt, so clear it if an earlier attempt may
      // have reached the server.
      may_have_sent = may_have_sent || !NeverSent(status);
      if (may_have_sent && NeverSent(status))
        status = MakeStatus(status.error_code(), status.error_message(), *GetDiagnosis(status),
                            /*never_sent=*/false);
      const StatusCode code = status.error_code();
      if (status.ok()) return status;
      if (shared_->cancelled) break;
      if (timed_out_ && code == StatusCode::CANCELLED) {
        return Stopped(StatusCode::DEADLINE_EXCEEDED, status, "out of time", number);
      }
      if (std::count(policy_.codes.begin(), policy_.codes.end(), code) == 0) return status;
      if (progressed_) {
        deadline = Now() + policy_.timeout;
        failures = delays = 0;
      } else if (++failures == policy_.max_attempts) {
        return Stopped(code, status, "out of attempts", number);
      }
      const std::optional<absl::Duration> pushback = Pushback(*attempt.context());
      if (pushback == absl::InfiniteDuration()) {
        return Stopped(code, status, "the server asked for no more", number);
      }
      const absl::Duration delay =
          pushback.value_or(Delay(policy_.backoff, delays, random_.Next()));
      delays = pushback ? 0 : delays + 1;
      if (Now() + delay >= deadline) return Stopped(code, status, "out of time", number);
      const MutexLock lock(shared_->mutex);
      for (const Time end = Now() + delay;
           !shared_->cancelled && shared_->changed.WaitUntil(shared_->mutex, end);) {
      }
    }
    return Stopped(StatusCode::CANCELLED, status, "cancelled", number);
  }

  void Progress() {
    if (!progressed_.exchange(true)) StopTimer(timer_);
  }

 private:
  Status RunOnce(const std::function<Status(Attempt&)>& call, Attempt& attempt, Time deadline) {
    grpc::ClientContext* context = attempt.context();
    progressed_ = false;
    timer_ = deadline == absl::InfiniteDuration() ? nullptr : StartTimer(context, deadline);
    const absl::Cleanup leave = [&] {
      timed_out_ = StopTimer(timer_);
      const MutexLock lock(shared_->mutex);
      shared_->running.erase(context);
    };
    {
      const MutexLock lock(shared_->mutex);
      if (shared_->cancelled) return Status::CANCELLED;
      shared_->running.insert(context);
    }
    return call(attempt);
  }

  const RetryPolicy& policy_;
  const std::shared_ptr<Canceller::State> shared_;
  Random random_{FreshSeed()};
  std::shared_ptr<AttemptTimer> timer_;
  std::atomic<bool> progressed_ = false;
  bool timed_out_ = false;
};

}  // namespace internal

void Attempt::Progress() { loop_->Progress(); }

grpc::Status Retry(const RetryPolicy& policy, const std::function<grpc::Status(Attempt&)>& call) {
  absl::Status status =
      internal::ValidateRetry(policy.backoff, policy.max_attempts, policy.timeout);
  if (!call) status.Update(absl::InvalidArgumentError("call is empty: it must be a function"));
  if (status.ok() && policy.timeout != absl::InfiniteDuration()) status = internal::StartRuntime();
  if (status.ok()) return internal::RetryLoop(policy).Run(call);
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

}  // namespace redial
