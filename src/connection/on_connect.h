#ifndef REDIAL_CONNECTION_ON_CONNECT_H_
#define REDIAL_CONNECTION_ON_CONNECT_H_

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "redial/options.h"
#include "runtime/serial_queue.h"

namespace redial::internal {

// Runs one connection's `on_connect`, on a worker, and never twice at once. Thread-safe.
class OnConnectRunner {
 public:
  explicit OnConnectRunner(decltype(Options::on_connect) function);

  // `on_done` runs on the loop, with the failure if there is one. If the job is dropped before the
  // function starts, it does not.
  Job Run(std::weak_ptr<grpc::Channel> channel,
          std::function<void(std::optional<std::string>)> on_done);
  // The function does not start afterwards.
  void Close();

  bool IsRunningOnThisThread() const;

 private:
  const SignalMask signals_;
  std::shared_ptr<SerialQueue> queue_;
  std::mutex mutex_;
  std::shared_ptr<const decltype(Options::on_connect)> function_;
};

}  // namespace redial::internal

#endif  // REDIAL_CONNECTION_ON_CONNECT_H_
