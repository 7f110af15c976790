#ifndef REDIAL_RUNTIME_WORKERS_H_
#define REDIAL_RUNTIME_WORKERS_H_

#include <cstdint>
#include <deque>

#include "runtime/loop.h"
#include "runtime/mutex.h"

namespace redial::internal {

// A thread pool for tasks that might block, such as the user's code, and so must not run on the
// event-loop thread. The pool has no thread while idle and one while busy. It adds more threads
// while slow tasks hold up its queue. Thread-safe.
class Workers {
 public:
  // Separate pools, so that a slow log or name server never delays a call.
  static Workers& ForCalls();
  static Workers& ForEvents();
  static Workers& ForFiles();
  static Workers& ForSystemLookups();

  void Run(Task task);
  // Like Run(), but if the pool has no thread and none can be started, runs `task` on the calling
  // thread.
  void RunEvenIfStarved(Task task);
  // Whether tasks are waiting because the system cannot create a thread.
  bool IsStarved();
  // Blocks until no task is queued or running, for at most `limit`.
  void Drain(absl::Duration limit);

 private:
  Workers(const char* name, size_t most_threads) : name_(name), most_threads_(most_threads) {}
  void Work();
  void AddThread() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CheckLater() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Check();

  const char* const name_;
  const size_t most_threads_;
  Mutex mutex_;
  CondVar queued_;
  CondVar drained_;
  std::deque<Task> queue_ ABSL_GUARDED_BY(mutex_);
  size_t threads_ ABSL_GUARDED_BY(mutex_) = 0;
  size_t busy_ ABSL_GUARDED_BY(mutex_) = 0;
  // The number of tasks started since CheckLater() last ran. Check() uses it to measure progress.
  size_t started_ ABSL_GUARDED_BY(mutex_) = 0;
  bool checking_ ABSL_GUARDED_BY(mutex_) = false;
  Timer check_;  // used only on the event-loop thread
};

}  // namespace redial::internal

#endif  // REDIAL_RUNTIME_WORKERS_H_
