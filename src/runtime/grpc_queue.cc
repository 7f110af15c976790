#include "runtime/grpc_queue.h"

#include <memory>

#include <grpcpp/channel.h>
#include <grpcpp/completion_queue.h>

#include "runtime/loop.h"

namespace redial::internal {
namespace {

void Deliver(void* tag) {
  const std::unique_ptr<Task> task(static_cast<Task*>(tag));
  Dispatch(std::move(*task));
}

void Run() {
  void* tag = nullptr;
  bool ok = false;
  while (GrpcQueue()->Next(&tag, &ok)) Deliver(tag);
}

}  // namespace

bool StartGrpcQueue() {
  static bool started = false;
  GrpcQueue();
  if (!started) started = StartThread("redial-grpc", Run);
  return started;
}

// Never destroyed, which also keeps gRPC from shutting down under the loop.
grpc::CompletionQueue* GrpcQueue() {
  static auto* const kQueue = new grpc::CompletionQueue;
  return kQueue;
}

void* Tag(Task task) { return new Task(std::move(task)); }

void WatchChannel(grpc::Channel& channel, grpc_connectivity_state state, Task task) {
  channel.NotifyOnStateChange(state, gpr_inf_future(GPR_CLOCK_MONOTONIC), GrpcQueue(),
                              Tag(std::move(task)));
}

}  // namespace redial::internal
