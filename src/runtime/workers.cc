#include "runtime/workers.h"

namespace redial::internal {
namespace {

// While tasks are waiting in a pool's queue, the pool checks its progress at this interval. It adds
// threads if all of its threads are busy and, on average, each has started fewer than
// kTasksPerCheck tasks since the previous check.
constexpr absl::Duration kCheckEvery = absl::Milliseconds(20);
constexpr size_t kTasksPerCheck = 4;
// Each stuck callback keeps one thread, so with any limit on threads, stuck callbacks could starve
// the rest.
constexpr size_t kNoLimit = SIZE_MAX;
constexpr size_t kMostFileThreads = 4;
constexpr size_t kMostLookupThreads = 16;
constexpr absl::Duration kRetireAfter = absl::Milliseconds(500);

}  // namespace

Workers& Workers::ForCalls() {
  static auto* const kPool = new Workers("redial-calls", kNoLimit);
  return *kPool;
}

Workers& Workers::ForEvents() {
  static auto* const kPool = new Workers("redial-events", kNoLimit);
  return *kPool;
}

Workers& Workers::ForFiles() {
  static auto* const kPool = new Workers("redial-files", kMostFileThreads);
  return *kPool;
}

Workers& Workers::ForSystemLookups() {
  static auto* const kPool = new Workers("redial-lookups", kMostLookupThreads);
  return *kPool;
}

void Workers::Run(Task task) {
  {
    const MutexLock lock(mutex_);
    queue_.push_back(std::move(task));
    if (threads_ == 0) AddThread();
    if (queue_.size() + busy_ > threads_ && !std::exchange(checking_, true)) CheckLater();
  }
  queued_.Signal();
}

void Workers::RunEvenIfStarved(Task task) {
  MutexLock lock(mutex_);
  if (threads_ == 0) AddThread();
  const bool has_thread = threads_ > 0;
  lock.Unlock();
  has_thread ? Run(std::move(task)) : task();
}

bool Workers::IsStarved() {
  const MutexLock lock(mutex_);
  return threads_ == 0 && !queue_.empty();
}

void Workers::Drain(absl::Duration limit) {
  MutexLock lock(mutex_);
  const Time deadline = Now() + limit;
  while ((!queue_.empty() || busy_ > 0) && drained_.WaitUntil(mutex_, deadline)) {
  }
}

void Workers::Work() {
  MutexLock lock(mutex_);
  for (;;) {
    for (const Time idle = Now();
         queue_.empty() && queued_.WaitUntil(mutex_, idle + kRetireAfter);) {
    }
    if (queue_.empty()) break;
    Task task = std::move(queue_.front());
    queue_.pop_front();
    ++busy_;
    ++started_;
    lock.Unlock();
    std::exchange(task, nullptr)();
    lock.Lock();
    if (--busy_ == 0 && queue_.empty()) drained_.SignalAll();
  }
  --threads_;
}

void Workers::AddThread() {
  if (threads_ < most_threads_ && StartThread(name_, [this] { Work(); })) ++threads_;
}

void Workers::CheckLater() {
  started_ = 0;
  Post([this] { check_.Set(Now() + kCheckEvery, [this] { Check(); }); });
}

void Workers::Check() {
  const MutexLock lock(mutex_);
  checking_ = !queue_.empty();
  if (!checking_) return;
  if (busy_ == threads_ && started_ < kTasksPerCheck * std::max<size_t>(threads_, 1)) {
    // Roughly double the number of threads. A task may be queued behind many tasks that block, and
    // each of those takes up a thread. With doubling, the task gets a thread within a few checks.
    for (size_t more = std::min(queue_.size(), threads_ + 1); more > 0; --more) AddThread();
  }
  CheckLater();
}

}  // namespace redial::internal
