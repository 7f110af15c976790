#ifndef REDIAL_SUPERVISOR_ON_CONNECT_H_
#define REDIAL_SUPERVISOR_ON_CONNECT_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <absl/status/status.h>

#include "runtime/serial_queue.h"

namespace redial::internal {

// Runs the user's `on_connect` callback for one connection, on a worker thread, and never twice at
// once. Thread-safe.
class OnConnectRunner {
 public:
  using Function = std::function<absl::Status()>;

  // `function` may be empty, in which case Run() must not be called.
  explicit OnConnectRunner(Function function);

  // Schedules the function. `on_done` then runs on the event loop with its status. If the returned
  // Job is destroyed before the function starts, the function is not run.
  Job Run(std::function<void(const absl::Status&)> on_done);
  // Prevents the function from starting again.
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
