#ifndef REDIAL_RUNTIME_SYSTEM_H_
#define REDIAL_RUNTIME_SYSTEM_H_

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include <absl/time/time.h>

namespace redial::internal {

using Task = std::function<void()>;

// A handle to asynchronous work that is under way. Destroying the last copy of the handle cancels
// the work.
using Job = std::shared_ptr<void>;

// A reading of the monotonic clock.
using Time = absl::Duration;
constexpr Time kNever = absl::InfiniteDuration();
inline Time Now() { return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch()); }

// Returns a random seed that is different at each call and in each process.
uint64_t FreshSeed();

// Whether the process could open `count` more file descriptors.
bool HasSpareDescriptors(int count);

// Starts a detached thread that has signals blocked. Returns false if the system cannot create a
// thread.
bool StartThread(const char* name, Task body);
// Whether the calling thread was started by StartThread().
bool OnOwnThread();

// Captures the signal mask of the thread that constructs it.
class SignalMask {
 public:
  SignalMask();
  // Runs `task` under the captured mask. redial's threads block nearly all signals, and a program
  // started by the user's code would otherwise inherit that.
  void Run(const Task& task) const;

 private:
  sigset_t blocked_{};
};

// Owns a file descriptor.
class Fd {
 public:
  explicit Fd(int fd = -1) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_;
};

}  // namespace redial::internal

#endif  // REDIAL_RUNTIME_SYSTEM_H_
