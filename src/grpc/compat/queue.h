#ifndef REDIAL_GRPC_COMPAT_QUEUE_H_
#define REDIAL_GRPC_COMPAT_QUEUE_H_

#include <memory>

#include <absl/status/status.h>
#include <grpcpp/channel.h>

#include "runtime/system.h"

// Delivers gRPC's completions to redial's event loop. The process has one completion queue for
// this, and one thread (the queue thread) that waits on the queue.
//
// Before gRPC 1.68, a thread that waits on a completion queue also reads gRPC's sockets. That is
// useful for a channel with no call under way, because no other thread reads its socket. But the
// queue thread can also read the reply to one of the program's calls. It must then wake the calling
// thread, which slows the call. So with those releases, the queue thread waits on the queue only
// while a completion is expected soon. At other times it polls briefly now and then ("looks in").
//
// Relies on: which thread reads the sockets of an idle channel. If that changes, a lost connection
// is noticed later.
// Shown by: the tests in tests/grpc/supervision_test.cc. Retire(), below, avoids a socket leak in
// gRPC 1.51, and is tested in tests/grpc/users_code_test.cc.
// Can go: the occasional polling, ReadWhileConnecting() and Retire() can be deleted when the oldest
// supported gRPC is 1.68.
namespace redial::internal {

// Starts redial's runtime and the thread that reads the completion queue, unless they are running.
// Thread-safe.
absl::Status StartGrpcQueue();

// The version of the gRPC that is linked: 1051 for 1.51.
int GrpcRelease();

grpc::CompletionQueue* GrpcQueue();
// Returns a tag for an operation on GrpcQueue(). When the operation completes, `task` runs on the
// event-loop thread.
void* Tag(Task task);
// Like Tag(), for a completion that may take long to come. With gRPC before 1.68, the queue is
// polled only now and then for such a completion, so it may be delivered a little late.
void* BackgroundTag(Task task);

// Runs `task` on the event-loop thread once the channel has left `state`, or has been destroyed. A
// watch cannot be cancelled, so `task` must keep alive the objects that it uses, or check that they
// still exist.
void WatchChannel(grpc::Channel& channel, grpc_connectivity_state state, Task task);

// Runs `start`, which begins to connect `channel`. Call this on a thread that is about to wait for
// the connection, and that holds no lock.
//
// If the queue thread is asleep, the calling thread polls the queue in its place, until `channel`
// is ready or about a millisecond has passed. A nearby server connects within that time, so neither
// thread has to be woken.
void ReadWhileConnecting(grpc::Channel& channel, const Task& start);

// Polls the completion queue for the next few milliseconds, so that a gRPC older than 1.68 reads
// its sockets now. Thread-safe.
void ReadSocketsNow();

// Releases a reference to a channel, on a worker thread. gRPC 1.51 leaks the socket of a channel
// that is destroyed while connecting, so this first lets the channel leave that state. Thread-safe.
void Retire(std::shared_ptr<grpc::Channel> channel);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_QUEUE_H_
