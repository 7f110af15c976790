#include "runtime/process.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/resource.h>

#include <atomic>
#include <cstdlib>

#include <absl/strings/str_cat.h>

#include "runtime/workers.h"

namespace redial::internal {
namespace {

std::atomic<bool> forked = false;
std::atomic<bool> exiting = false;

constexpr absl::Duration kFlushLogsAtExitFor = absl::Milliseconds(200);

void OnExit() {
  if (!forked && !OnOwnThread()) Workers::ForEvents().Drain(kFlushLogsAtExitFor);
  exiting = true;
}

// gRPC aborts if it cannot open the first few descriptors that it needs.
constexpr int kDescriptorsToStart = 8;

// Prevents this shared library from being unloaded. redial's threads run for ever, so a plugin that
// contains this code must stay loaded.
void PinLibrary() {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&PinLibrary), &self) != 0) {
    dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  }
}

}  // namespace

absl::Status StartRuntime() {
  if (forked) return ForkedError();
  static Mutex mutex;
  static bool started = false;
  const MutexLock lock(mutex);
  if (started) return absl::OkStatus();
  if (!HasSpareDescriptors(kDescriptorsToStart)) {
    return absl::UnavailableError(
        absl::StrCat("out_of_resources: This process is out of file descriptors; its limit is ",
                     DescriptorLimit(), ". Raise the limit (ulimit -n)."));
  }
  PinLibrary();
  if (!StartLoop()) return NoThreadError();
  pthread_atfork(nullptr, nullptr, [] { forked = true; });
  std::atexit(OnExit);
  started = true;
  return absl::OkStatus();
}

absl::Status NoThreadError() {
  return absl::UnavailableError(
      "out_of_resources: This process cannot start a thread. Raise its limit (ulimit -u).");
}

bool Forked() { return forked.load(std::memory_order_relaxed); }

absl::Status ForkedError() {
  return absl::FailedPreconditionError(
      "redial cannot run in a process that was forked after it started. Fork before the first "
      "connection, or call exec.");
}

bool Exiting() { return exiting; }

uint64_t DescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

}  // namespace redial::internal
