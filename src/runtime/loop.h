#ifndef REDIAL_RUNTIME_LOOP_H_
#define REDIAL_RUNTIME_LOOP_H_

#include <cstdint>
#include <map>
#include <optional>

#include "runtime/system.h"

// The one event loop that all connections share. Its tasks run one at a time and must not block, so
// state that only they touch needs no lock. It is never stopped: joining it at exit can hang.
namespace redial::internal {

// Starts the loop's thread, unless it is running. Returns false, with errno set, if the system is
// out of descriptors or threads. Not thread-safe.
bool StartLoop();

// Runs `task` on the loop, after those posted before it. Thread-safe.
void Post(Task task);
// Like Post(), but if the loop is idle, runs `task` at once on the calling thread, and keeps the
// loop from running any other task meanwhile. Tasks that are posted meanwhile may be run on the
// calling thread too. This avoids waking the loop's thread.
void Dispatch(Task task);
// Whether the calling thread is the loop's, or is running a task inside Dispatch().
bool OnLoop();

// When the process last resumed after being stopped, as by SIGSTOP. A stop is detected only if the
// loop was waiting for events at the time. Thread-safe.
std::optional<Time> LastResumed();

// Runs `task` on the event-loop thread at time `at`. Destroying the returned handle cancels the
// task, but the task may still run for a moment afterwards. So `task` must keep alive the objects
// that it uses, or check that they still exist. Thread-safe.
Job RunAt(Time at, Task task);

// Runs a task once, at a given time. Use only on the event-loop thread, except that an unset timer
// may be destroyed anywhere.
class Timer {
 public:
  Timer() = default;
  Timer(const Timer&) = delete;
  Timer& operator=(const Timer&) = delete;
  ~Timer() { Cancel(); }

  // Schedules `task` for time `at`, cancelling any task that was scheduled before. The task may
  // destroy the timer.
  void Set(Time at, Task task);
  void Cancel();

 private:
  friend class Loop;
  std::optional<std::multimap<Time, Timer*>::iterator> entry_;
  Task task_;
};

// Runs a task whenever a descriptor is ready. Use only on the event-loop thread.
//
// Cancel the watch before closing the descriptor. If that is impossible, because another thread may
// close the descriptor at any moment, add EPOLLONESHOT to the events. Otherwise the event could
// repeat for ever: epoll goes on watching a closed descriptor if a dup() of it is still open.
class FdWatch {
 public:
  FdWatch() = default;
  FdWatch(const FdWatch&) = delete;
  FdWatch& operator=(const FdWatch&) = delete;
  ~FdWatch() { Cancel(); }

  // `events` is a mask of epoll events, such as EPOLLIN. The task may destroy the watch.
  void Set(int fd, uint32_t events, Task task);
  void Cancel();

 private:
  int fd_ = -1;
  uint64_t id_ = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_RUNTIME_LOOP_H_
