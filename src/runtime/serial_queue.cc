#include "runtime/serial_queue.h"

#include "runtime/process.h"
#include "runtime/workers.h"

namespace redial::internal {
namespace {

constexpr absl::Duration kStuckAfter = absl::Seconds(1);
// Close() assumes that a task which left the queue this long ago has begun to run.
constexpr absl::Duration kSurelyBegunAfter = absl::Milliseconds(100);

void RunContained(const Task& task) noexcept {
  try {
    if (!Exiting()) task();
  } catch (...) {
    // Ignore the exception, so that the user's code cannot terminate the process.
    return;
  }
}

}  // namespace

void SerialQueue::Add(Task task) {
  // Declared before the lock, so that dropped tasks are destroyed after the lock is released.
  std::list<Task> dropped;
  const MutexLock lock(mutex_);
  if (closed_) return;
  if (waiting_.size() == capacity_) {
    dropped.splice(dropped.end(), waiting_, waiting_.begin());
    ++finished_;
  }
  waiting_.push_back(std::move(task));
  ++added_;
  if (std::exchange(scheduled_, true)) return;
  Workers::ForEvents().Run([self = shared_from_this()] { self->RunNext(); });
}

void SerialQueue::Flush(Time deadline) {
  MutexLock lock(mutex_);
  if (runner_ == std::this_thread::get_id()) return;
  if (running_since_) deadline = std::min(deadline, *running_since_ + kStuckAfter);
  for (const uint64_t goal = added_; finished_ < goal && progressed_.WaitUntil(mutex_, deadline);) {
  }
}

void SerialQueue::Close() {
  std::list<Task> dropped;
  MutexLock lock(mutex_);
  closed_ = true;
  finished_ += waiting_.size();
  dropped.swap(waiting_);
  progressed_.SignalAll();
  if (!running_since_ || runner_ == std::this_thread::get_id()) return;
  while (running_since_ && progressed_.WaitUntil(mutex_, *running_since_ + kSurelyBegunAfter)) {
  }
}

void SerialQueue::RunNext() {
  MutexLock lock(mutex_);
  if (!waiting_.empty()) {
    Task task = std::move(waiting_.front());
    waiting_.pop_front();
    running_since_ = Now();
    runner_ = std::this_thread::get_id();
    lock.Unlock();
    RunContained(task);
    task = nullptr;
    lock.Lock();
    running_since_.reset();
    runner_ = {};
    ++finished_;
    progressed_.SignalAll();
  }
  scheduled_ = !waiting_.empty();
  if (scheduled_) Workers::ForEvents().Run([self = shared_from_this()] { self->RunNext(); });
}

}  // namespace redial::internal
