#include "runtime/serial_queue.h"

#include "runtime/process.h"
#include "runtime/workers.h"

namespace redial::internal {
namespace {

constexpr absl::Duration kStuckAfter = absl::Seconds(1);
// A task that was taken from the queue this long ago has begun.
constexpr absl::Duration kSurelyBegunAfter = absl::Milliseconds(100);

void RunContained(const Task& task) noexcept {
  try {
    if (!Exiting()) task();
  } catch (...) {
    return;  // the user's code must not take the process down
  }
}

}  // namespace

void SerialQueue::Add(Task task) {
  std::list<Task> dropped;  // destroyed after the lock is released
  const std::lock_guard lock(mutex_);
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
  std::unique_lock lock(mutex_);
  if (runner_ == std::this_thread::get_id()) return;
  if (running_since_) deadline = std::min(deadline, *running_since_ + kStuckAfter);
  WaitFor(progressed_, lock, deadline - Now(), [this, goal = added_] { return finished_ >= goal; });
}

void SerialQueue::Close() {
  std::list<Task> dropped;
  std::unique_lock lock(mutex_);
  closed_ = true;
  finished_ += waiting_.size();
  dropped.swap(waiting_);
  progressed_.notify_all();
  if (!running_since_ || runner_ == std::this_thread::get_id()) return;
  WaitFor(progressed_, lock, *running_since_ + kSurelyBegunAfter - Now(),
          [this] { return !running_since_; });
}

void SerialQueue::RunNext() {
  std::unique_lock lock(mutex_);
  if (!waiting_.empty()) {
    Task task = std::move(waiting_.front());
    waiting_.pop_front();
    running_since_ = Now();
    runner_ = std::this_thread::get_id();
    lock.unlock();
    RunContained(task);
    task = nullptr;
    lock.lock();
    running_since_.reset();
    runner_ = {};
    ++finished_;
    progressed_.notify_all();
  }
  scheduled_ = !waiting_.empty();
  if (scheduled_) Workers::ForEvents().Run([self = shared_from_this()] { self->RunNext(); });
}

}  // namespace redial::internal
