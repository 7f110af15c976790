#ifndef REDIAL_RUNTIME_WORKERS_H_
#define REDIAL_RUNTIME_WORKERS_H_

#include <cstdint>
#include <deque>

#include "runtime/loop.h"

namespace redial::internal {

// Runs what might block, such as the user's code, away from the loop. A pool has no thread while
// idle and one while busy, and adds more while its queue is stuck behind slow tasks. Thread-safe.
class Workers {
 public:
  // Two pools, so that a slow log never delays a call.
  static Workers& ForCalls();
  static Workers& ForEvents();

  void Run(Task task);
  // Blocks until no task is queued or running, for at most `limit`.
  void Drain(absl::Duration limit);

 private:
  explicit Workers(const char* name) : name_(name) {}
  void Work();
  void AddThread();
  void CheckLater();
  void Check();

  const char* const name_;
  std::mutex mutex_;
  std::condition_variable queued_;
  std::condition_variable drained_;
  std::deque<Task> queue_;
  size_t threads_ = 0;
  size_t busy_ = 0;
  size_t started_ = 0;  // tasks, since the check was planned
  bool checking_ = false;
  Timer check_;
};

}  // namespace redial::internal

#endif  // REDIAL_RUNTIME_WORKERS_H_
