#include "supervisor/on_connect.h"

#include <absl/strings/str_cat.h>

#include "runtime/loop.h"

namespace redial::internal {
namespace {

// Identifies the OnConnectRunner whose function this thread is running. It points to the runner's
// queue, because the runner itself may be destroyed before the function returns.
thread_local const SerialQueue* running = nullptr;

absl::Status Call(const OnConnectRunner::Function& function) {
  try {
    return function();
  } catch (const std::exception& error) {
    return absl::UnknownError(absl::StrCat("it threw: ", error.what()));
  } catch (...) {
    return absl::UnknownError("it threw an exception");
  }
}

}  // namespace

OnConnectRunner::OnConnectRunner(Function function) {
  if (!function) return;
  // The queue holds one pending run, because on_connect is needed only for the latest connection.
  queue_ = std::make_shared<SerialQueue>(/*capacity=*/1);
  function_ = std::make_shared<const Function>(std::move(function));
}

Job OnConnectRunner::Run(std::function<void(const absl::Status&)> on_done) {
  Job job = std::make_shared<bool>();
  const MutexLock lock(mutex_);
  queue_->Add([wanted = std::weak_ptr(job), function = std::weak_ptr(function_),
               on_done = std::move(on_done), queue = queue_.get(), signals = signals_] {
    const auto open = function.lock();
    if (!open || wanted.expired()) return;
    absl::Status error;
    running = queue;
    signals.Run([&] { error = Call(*open); });
    running = nullptr;
    Post([wanted, on_done, error] {
      if (!wanted.expired()) on_done(error);
    });
  });
  return job;
}

void OnConnectRunner::Close() {
  if (!queue_) return;
  // Declared before the lock, so that `function` is destroyed after the lock is released.
  std::shared_ptr<const Function> function;
  {
    const MutexLock lock(mutex_);
    function.swap(function_);
  }
  queue_->Close();
}

bool OnConnectRunner::IsRunningOnThisThread() const { return queue_ && running == queue_.get(); }

}  // namespace redial::internal
