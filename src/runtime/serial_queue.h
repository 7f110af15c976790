#ifndef REDIAL_RUNTIME_SERIAL_QUEUE_H_
#define REDIAL_RUNTIME_SERIAL_QUEUE_H_

#include <list>
#include <memory>
#include <optional>
#include <thread>

#include "runtime/mutex.h"

namespace redial::internal {

// Runs the user's code on a worker thread: in order, one task at a time, and with exceptions
// contained. A stuck task holds up only its own queue. Nothing starts once the process is exiting.
// Thread-safe.
class SerialQueue : public std::enable_shared_from_this<SerialQueue> {
 public:
  // If more than `capacity` tasks are waiting, the oldest are dropped.
  explicit SerialQueue(size_t capacity) : capacity_(capacity) {}

  void Add(Task task);
  // Blocks until the tasks added so far have run, or until `deadline`. It does not wait for a task
  // that seems stuck. If it is called from one of this queue's tasks, it does not wait for that
  // task.
  void Flush(Time deadline);
  // Drops the waiting tasks and all later ones. None starts after this returns.
  void Close();

 private:
  void RunNext();

  const size_t capacity_;
  Mutex mutex_;
  CondVar progressed_;
  std::list<Task> waiting_ ABSL_GUARDED_BY(mutex_);
  uint64_t added_ ABSL_GUARDED_BY(mutex_) = 0;
  // The number of tasks that have run or have been dropped.
  uint64_t finished_ ABSL_GUARDED_BY(mutex_) = 0;
  // True while a call of RunNext() is queued or running on a worker.
  bool scheduled_ ABSL_GUARDED_BY(mutex_) = false;
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
  std::optional<Time> running_since_ ABSL_GUARDED_BY(mutex_);
  std::thread::id runner_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace redial::internal

#endif  // REDIAL_RUNTIME_SERIAL_QUEUE_H_
