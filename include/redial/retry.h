#ifndef REDIAL_RETRY_H_
#define REDIAL_RETRY_H_

#include <functional>
#include <memory>
#include <vector>

#include <absl/time/time.h>
#include <grpcpp/client_context.h>
#include <grpcpp/support/status.h>

#include "redial/backoff.h"
#include "redial/export.h"

namespace redial {
namespace internal {
class RetryLoop;
}

// Cancels every Retry whose policy holds a copy of it, now and later. Thread-safe.
class REDIAL_EXPORT Canceller {
 public:
  Canceller();
  Canceller(const Canceller&) = default;
  Canceller& operator=(const Canceller&) = default;
  void Cancel() const;

 private:
  friend class internal::RetryLoop;
  struct State;
  std::shared_ptr<State> state_;
};

struct RetryPolicy {
  Backoff backoff;
  std::vector<grpc::StatusCode> codes = {grpc::StatusCode::UNAVAILABLE};
  // Counting the first. Zero: no limit.
  int max_attempts = 5;
  // For all attempts together. An attempt still running then ends DEADLINE_EXCEEDED.
  absl::Duration timeout = absl::InfiniteDuration();
  Canceller canceller;
};

// One try of a call. Valid only inside the function that Retry runs.
class REDIAL_EXPORT Attempt {
 public:
  // Fresh for each attempt.
  grpc::ClientContext* context() { return &context_; }
  // Counted from 1.
  int number() const { return number_; }
  // Says that a stream has done useful work: the timeout no longer applies to this attempt, and
  // if it fails the limits and the backoff start afresh. Thread-safe.
  void Progress();

 private:
  friend class internal::RetryLoop;
  Attempt(internal::RetryLoop* loop, int number) : loop_(loop), number_(number) {}

  internal::RetryLoop* loop_;
  int number_;
  grpc::ClientContext context_;
};

// Runs `call` on this thread until it succeeds or `policy` says stop, and returns its last status.
// The server may run the call more than once. Honours the server's grpc-retry-pushback-ms.
REDIAL_EXPORT grpc::Status Retry(const RetryPolicy& policy,
                                 const std::function<grpc::Status(Attempt&)>& call);

}  // namespace redial

#endif  // REDIAL_RETRY_H_
