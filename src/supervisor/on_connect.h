#ifndef REDIAL_SUPERVISOR_ON_CONNECT_H_
#define REDIAL_SUPERVISOR_ON_CONNECT_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <absl/status/status.h>

#include "runtime/serial_queue.h"

namespace redial::internal {

// Runs one connection's `on_connect`, on a worker, and never twice at once. Thread-safe.
class OnConnectRunner {
 public:
  using Function = std::function<absl::Status()>;

  // `function` may be empty, and then Run is not called.
  explicit OnConnectRunner(Function function);

  // `on_done` runs on the loop, with the failure if there is one. If the job is dropped before the
  // function starts, it does not.
  Job Run(std::function<void(const absl::Status&)> on_done);
  // The function does not start afterwards.
  void Close();

  bool IsRunningOnThisThread() const;

 private:
  const SignalMask signals_;
  std::shared_ptr<SerialQueue> queue_;
  Mutex mutex_;
  std::shared_ptr<const Function> function_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_ON_CONNECT_H_
