#include "runtime/workers.h"

namespace redial::internal {
namespace {

// A queue that starts fewer than kBrisk tasks in kPatience is stuck.
constexpr absl::Duration kPatience = absl::Milliseconds(20);
constexpr size_t kBrisk = 4;
constexpr size_t kMostThreads = 128;
constexpr absl::Duration kRetireAfter = absl::Milliseconds(500);

}  // namespace

Workers& Workers::ForCalls() {
  static auto* const kPool = new Workers("redial-calls");
  return *kPool;
}

Workers& Workers::ForEvents() {
  static auto* const kPool = new Workers("redial-events");
  return *kPool;
}

void Workers::Run(Task task) {
  {
    const std::lock_guard lock(mutex_);
    queue_.push_back(std::move(task));
    if (threads_ == 0) AddThread();
    if (queue_.size() + busy_ > threads_ && !std::exchange(checking_, true)) CheckLater();
  }
  queued_.notify_one();
}

void Workers::Drain(absl::Duration limit) {
  std::unique_lock lock(mutex_);
  WaitFor(drained_, lock, limit, [this] { return queue_.empty() && busy_ == 0; });
}

void Workers::Work() {
  std::unique_lock lock(mutex_);
  while (WaitFor(queued_, lock, kRetireAfter, [this] { return !queue_.empty(); })) {
    Task task = std::move(queue_.front());
    queue_.pop_front();
    ++busy_;
    ++started_;
    lock.unlock();
    std::exchange(task, nullptr)();
    lock.lock();
    if (--busy_ == 0 && queue_.empty()) drained_.notify_all();
  }
  --threads_;
}

void Workers::AddThread() {
  if (threads_ < kMostThreads && StartThread(name_, [this] { Work(); })) ++threads_;
}

void Workers::CheckLater() {
  started_ = 0;
  Post([this] { check_.Set(Now() + kPatience, [this] { Check(); }); });
}

void Workers::Check() {
  const std::lock_guard lock(mutex_);
  checking_ = !queue_.empty();
  if (!checking_) return;
  if (busy_ == threads_ && started_ < kBrisk * std::max<size_t>(threads_, 1)) {
    // Doubling reaches a task behind many stuck ones in a few checks.
    for (size_t more = std::min(queue_.size(), threads_ + 1); more > 0; --more) AddThread();
  }
  CheckLater();
}

}  // namespace redial::internal
