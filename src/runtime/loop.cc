#include "runtime/loop.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <memory>
#include <unordered_map>
#include <vector>

#include <absl/cleanup/cleanup.h>

#include "runtime/mutex.h"

namespace redial::internal {

namespace {
std::atomic<int64_t> resumed_at_ns = 0;
}  // namespace

class Loop {
 public:
  bool Start() {
    if (!epoll_ || !wake_ || !alarm_) return false;
    Control(EPOLL_CTL_ADD, wake_.get(), EPOLLIN | EPOLLET, 0);
    Control(EPOLL_CTL_ADD, alarm_.get(), EPOLLIN | EPOLLET, 0);
    errno = EAGAIN;
    return StartThread("redial-loop", [this] { Run(); });
  }

  void Post(Task task) {
    {
      const MutexLock lock(queue_mutex_);
      queue_.push_back(std::move(task));
      // If other tasks are queued, the loop has been woken for them. If this thread is running the
      // loop's tasks, EndTurn() will wake the loop if that is still needed.
      if (queue_.size() > 1 || in_turn) return;
    }
    eventfd_write(wake_.get(), 1);
  }

  void Dispatch(Task task) ABSL_NO_THREAD_SAFETY_ANALYSIS {
    if (in_turn || !QueueIsEmpty() || !turn_.TryLock()) return Post(std::move(task));
    in_turn = true;
    // The task may throw, and then the caller gets the exception.
    const absl::Cleanup end_turn = [this]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
      EndTurn();
      in_turn = false;
      turn_.Unlock();
    };
    std::exchange(task, nullptr)();
    RunQueue();
  }

  void Control(int operation, int fd, uint32_t events, uint64_t id) {
    epoll_event event{};
    event.events = events;
    event.data.u64 = id;
    epoll_ctl(epoll_.get(), operation, fd, &event);
  }

  std::multimap<Time, Timer*> timers;
  // Keyed by an id and not by a pointer, because epoll may deliver an event after its watch has
  // been destroyed.
  std::unordered_map<uint64_t, Task> watches;
  uint64_t last_watch = 0;
  // The id of the latest watch on each descriptor number.
  std::unordered_map<int, uint64_t> latest_watches;
  static inline thread_local bool in_turn = false;

 private:
  static constexpr int kBatch = 64;

  [[noreturn]] void Run() {
    in_turn = true;
    std::array<epoll_event, kBatch> events;
    for (;;) {
      const int ready = epoll_wait(epoll_.get(), events.data(), kBatch, -1);
      // This thread blocks signals, so EINTR means that the process was stopped and has resumed.
      if (ready < 0 && errno == EINTR) resumed_at_ns = absl::ToInt64Nanoseconds(Now());
      const MutexLock lock(turn_);
      for (int i = 0; i < ready; ++i) {
        const uint64_t id = events[i].data.u64;
        const auto watch = watches.find(id);
        if (watch != watches.end()) Task(watch->second)();
      }
      RunQueue();
      RunTimers();
      EndTurn();
    }
  }

  // Runs the tasks that are queued now. Any that they post must wait for the next turn.
  void RunQueue() {
    for (Task& task : TakeQueue()) std::exchange(task, nullptr)();
  }

  // Makes sure that the loop's thread will wake for the tasks and timers that are left.
  void EndTurn() {
    if (!QueueIsEmpty()) eventfd_write(wake_.get(), 1);
    SetAlarm();
  }

  // Runs at most kBatch of the due timers, so that a backlog of timers cannot starve sockets and
  // tasks.
  void RunTimers() {
    const Time now = Now();
    if (alarm_at_ <= now) alarm_at_ = kNever;
    for (int i = 0; i < kBatch && !timers.empty() && timers.begin()->first <= now; ++i) {
      Timer* timer = timers.begin()->second;
      const Task task = std::move(timer->task_);
      timer->Cancel();
      task();
    }
  }

  void SetAlarm() {
    if (timers.empty() || timers.begin()->first >= alarm_at_) return;
    alarm_at_ = timers.begin()->first;
    itimerspec setting{};
    setting.it_value = absl::ToTimespec(std::max(alarm_at_, absl::Nanoseconds(1)));
    timerfd_settime(alarm_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
  }

  bool QueueIsEmpty() {
    const MutexLock lock(queue_mutex_);
    return queue_.empty();
  }

  std::vector<Task> TakeQueue() {
    const MutexLock lock(queue_mutex_);
    return std::exchange(queue_, {});
  }

  Fd epoll_{epoll_create1(EPOLL_CLOEXEC)};
  Fd wake_{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  Fd alarm_{timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK)};
  Time alarm_at_ = kNever;
  // Held by the thread that is running the loop's tasks: the loop's own, or one in Dispatch().
  Mutex turn_;
  Mutex queue_mutex_;
  std::vector<Task> queue_ ABSL_GUARDED_BY(queue_mutex_);
};

namespace {
Loop* loop = nullptr;
}  // namespace

bool StartLoop() {
  if (loop != nullptr) return true;
  auto fresh = std::make_unique<Loop>();
  if (fresh->Start()) loop = fresh.release();
  return loop != nullptr;
}

void Post(Task task) { loop->Post(std::move(task)); }
void Dispatch(Task task) { loop->Dispatch(std::move(task)); }

bool OnLoop() { return Loop::in_turn; }

Job RunAt(Time at, Task task) {
  auto* const timer = new Timer;
  if (OnLoop()) {
    timer->Set(at, std::move(task));
  } else {
    Post([timer, at, task = std::move(task)]() mutable { timer->Set(at, std::move(task)); });
  }
  return {timer, [](Timer* dropped) { Post([dropped] { delete dropped; }); }};
}

void Timer::Set(Time at, Task task) {
  Cancel();
  if (at == kNever) return;
  entry_ = loop->timers.emplace(at, this);
  task_ = std::move(task);
}

std::optional<Time> LastResumed() {
  const int64_t ns = resumed_at_ns;
  return ns == 0 ? std::nullopt : std::optional(absl::Nanoseconds(ns));
}

void Timer::Cancel() {
  if (entry_) loop->timers.erase(*entry_);
  entry_.reset();
  task_ = nullptr;
}

void FdWatch::Set(int fd, uint32_t events, Task task) {
  Cancel();
  fd_ = fd;
  id_ = ++loop->last_watch;
  loop->watches[id_] = std::move(task);
  loop->latest_watches[fd] = id_;
  loop->Control(EPOLL_CTL_ADD, fd, events, id_);
}

void FdWatch::Cancel() {
  if (id_ == 0) return;
  // If the descriptor has been closed, a later watch may have got the same number.
  if (loop->latest_watches[fd_] == id_) loop->Control(EPOLL_CTL_DEL, fd_, 0, 0);
  loop->watches.erase(std::exchange(id_, 0));
}

}  // namespace redial::internal
