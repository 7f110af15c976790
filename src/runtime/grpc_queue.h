#ifndef REDIAL_RUNTIME_GRPC_QUEUE_H_
#define REDIAL_RUNTIME_GRPC_QUEUE_H_

#include <grpc/grpc.h>

#include "runtime/system.h"

namespace grpc {
class Channel;
class CompletionQueue;
}  // namespace grpc

// Brings gRPC's completions to the loop. One thread waits on one completion queue, and before gRPC
// 1.72 that thread is also what drives a channel on which no call is under way.
//
// There it would also take reads away from a calling thread, and every handover costs a wake-up. So
// while calls are being made and every channel is READY, it stands aside and only looks in briefly.
namespace redial::internal {

// False if the system has no thread to give. Not thread-safe.
bool StartGrpcQueue();

grpc::CompletionQueue* GrpcQueue();
// A tag for GrpcQueue() that runs `task` on the loop.
void* Tag(Task task);
// The same for a completion that may be long in coming, and so must not keep the thread attentive.
void* BackgroundTag(Task task);

// Runs `task` on the loop once the channel has left `state`, or has been released. A watch cannot
// be cancelled, so the task must own, or check, what it touches.
void WatchChannel(grpc::Channel& channel, grpc_connectivity_state state, Task task);

// Runs `task` on the loop, after the tasks of all that gRPC has completed so far. Thread-safe.
void AfterCompletions(Task task);

// Notes that a call begins. If the thread stands aside, this reads the sockets in its place, so
// that a channel whose server has just died no longer says READY. Thread-safe.
void BeforeCall();

}  // namespace redial::internal

#endif  // REDIAL_RUNTIME_GRPC_QUEUE_H_
