#include "connection/on_connect.h"

#include <absl/strings/str_cat.h>

#include "route/text.h"
#include "runtime/loop.h"

namespace redial::internal {
namespace {

using Function = decltype(Options::on_connect);

// Its own queue stands for the runner, which may be gone before the function returns.
thread_local const SerialQueue* running = nullptr;

std::optional<std::string> Call(const Function& function,
                                const std::shared_ptr<grpc::Channel>& channel) {
  try {
    const absl::Status status = function(channel);
    if (status.ok()) return std::nullopt;
    const std::string code =
        absl::IsUnknown(status) ? "" : absl::StatusCodeToString(status.code()) + ": ";
    return Printable(absl::StrCat(code, status.message()));
  } catch (const std::exception& error) {
    return "it threw: " + Printable(error.what());
  } catch (...) {
    return "it threw an exception";
  }
}

}  // namespace

OnConnectRunner::OnConnectRunner(Function function) {
  if (!function) return;
  queue_ = std::make_shared<SerialQueue>(/*capacity=*/1);  // only the latest connection matters
  function_ = std::make_shared<const Function>(std::move(function));
}

Job OnConnectRunner::Run(std::weak_ptr<grpc::Channel> channel,
                         std::function<void(std::optional<std::string>)> on_done) {
  Job job = std::make_shared<bool>();
  const std::lock_guard lock(mutex_);
  queue_->Add([wanted = std::weak_ptr(job), function = std::weak_ptr(function_),
               channel = std::move(channel), on_done = std::move(on_done), queue = queue_.get(),
               signals = signals_] {
    const auto open = function.lock();
    const std::shared_ptr<grpc::Channel> held = channel.lock();
    if (!open || !held || wanted.expired()) return;
    std::optional<std::string> error;
    running = queue;
    signals.Run([&] { error = Call(*open, held); });
    running = nullptr;
    Post([wanted, on_done, error] {
      if (!wanted.expired()) on_done(error);
    });
  });
  return job;
}

void OnConnectRunner::Close() {
  if (!queue_) return;
  std::shared_ptr<const Function> function;  // destroyed after the lock is released
  {
    const std::lock_guard lock(mutex_);
    function.swap(function_);
  }
  queue_->Close();
}

bool OnConnectRunner::IsRunningOnThisThread() const { return queue_ && running == queue_.get(); }

}  // namespace redial::internal
