#include "runtime/system.h"

#include <pthread.h>
#include <sys/eventfd.h>
#include <sys/random.h>

#include <csignal>
#include <system_error>
#include <thread>

#include <absl/cleanup/cleanup.h>

namespace redial::internal {
namespace {
thread_local bool own_thread = false;
}  // namespace

uint64_t FreshSeed() {
  uint64_t seed = 0;
  if (getrandom(&seed, sizeof(seed), GRND_NONBLOCK) == sizeof(seed)) return seed;
  // getrandom() can fail early in a boot, before the kernel has enough entropy.
  return static_cast<uint64_t>(absl::ToInt64Nanoseconds(Now())) * getpid();
}

bool HasSpareDescriptors(int count) {
  if (count == 0) return true;
  const Fd spare(eventfd(0, EFD_CLOEXEC));
  return spare && HasSpareDescriptors(count - 1);
}

bool StartThread(const char* name, Task body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigdelset(&all, fault);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  bool started = true;
  try {
    std::thread([name, body = std::move(body)] {
      pthread_setname_np(pthread_self(), name);
      own_thread = true;
      body();
    }).detach();
  } catch (const std::system_error&) {
    started = false;
  }
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return started;
}

bool OnOwnThread() { return own_thread; }

SignalMask::SignalMask() { pthread_sigmask(SIG_SETMASK, nullptr, &blocked_); }

void SignalMask::Run(const Task& task) const {
  // Discard a SIGPIPE that a write to a closed pipe may have left pending on this thread. It would
  // be delivered when the mask changes.
  sigset_t broken_pipe;
  sigemptyset(&broken_pipe);
  sigaddset(&broken_pipe, SIGPIPE);
  const timespec no_wait{};
  sigtimedwait(&broken_pipe, nullptr, &no_wait);
  sigset_t before;
  pthread_sigmask(SIG_SETMASK, &blocked_, &before);
  const absl::Cleanup restore = [&] { pthread_sigmask(SIG_SETMASK, &before, nullptr); };
  task();
}

}  // namespace redial::internal
