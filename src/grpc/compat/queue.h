#ifndef REDIAL_GRPC_COMPAT_QUEUE_H_
#define REDIAL_GRPC_COMPAT_QUEUE_H_

#include <memory>

#include <absl/status/status.h>
#include <grpcpp/channel.h>

#include "runtime/system.h"

// Brings gRPC's completions to the loop. One thread waits on one completion queue.
//
// Before gRPC 1.68, that thread also reads the sockets of a channel with no call under way. It
// would take reads away from a calling thread too, at the cost of a wake-up for each. So with those
// releases it waits on the queue only while a completion is expected soon, and otherwise polls the
// queue briefly now and then ("looks in").
//
// Relies on: which thread reads the sockets of an idle channel. If that changes, a lost connection
// is noticed later.
// Shown by: tests/grpc/supervision_test.cc, and for Retire tests/grpc/users_code_test.cc.
// Can go: the looking in and Retire, when the oldest gRPC supported is 1.68.
namespace redial::internal {

// Starts redial's runtime and the thread that reads the completion queue, unless they are running.
// Thread-safe.
absl::Status StartGrpcQueue();

// The version of the gRPC that is linked: 1051 for 1.51.
int GrpcRelease();

grpc::CompletionQueue* GrpcQueue();
// A tag for GrpcQueue() that runs `task` on the loop.
void* Tag(Task task);
// Like Tag(), for a completion that may take long to come. An old gRPC's queue is not polled
// continuously for it.
void* BackgroundTag(Task task);

// Runs `task` on the loop once the channel has left `state`, or has been released. A watch cannot
// be cancelled, so the task must own, or check, what it touches.
void WatchChannel(grpc::Channel& channel, grpc_connectivity_state state, Task task);

// Has gRPC read its sockets for the next moment. Thread-safe.
void ReadSocketsNow();

// Releases a reference to a channel, on a worker thread. gRPC 1.51 leaks the socket of a channel
// that is destroyed while connecting, so this first lets the channel leave that state. Thread-safe.
void Retire(std::shared_ptr<grpc::Channel> channel);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_QUEUE_H_
