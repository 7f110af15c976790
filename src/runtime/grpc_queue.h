#ifndef REDIAL_RUNTIME_GRPC_QUEUE_H_
#define REDIAL_RUNTIME_GRPC_QUEUE_H_

#include <grpc/grpc.h>

#include "runtime/system.h"

namespace grpc {
class Channel;
class CompletionQueue;
}  // namespace grpc

// Brings gRPC's completions to the loop. One thread waits on one completion queue, and in gRPC 1.51
// that thread is also what drives a channel on which no call is under way.
namespace redial::internal {

// False if the system has no thread to give. Not thread-safe.
bool StartGrpcQueue();

grpc::CompletionQueue* GrpcQueue();
// A tag for GrpcQueue() that runs `task` on the loop.
void* Tag(Task task);

// Runs `task` on the loop once the channel has left `state`, or has been released. A watch cannot
// be cancelled, so the task must own, or check, what it touches.
void WatchChannel(grpc::Channel& channel, grpc_connectivity_state state, Task task);

}  // namespace redial::internal

#endif  // REDIAL_RUNTIME_GRPC_QUEUE_H_
