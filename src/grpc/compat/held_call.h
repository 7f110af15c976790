#ifndef REDIAL_GRPC_COMPAT_HELD_CALL_H_
#define REDIAL_GRPC_COMPAT_HELD_CALL_H_

#include <list>
#include <memory>
#include <thread>

#include <grpcpp/support/client_interceptor.h>

#include "runtime/mutex.h"
#include "supervisor/call_list.h"

// gRPC sends queued calls as soon as the channel is READY. A call may have to wait longer, for
// example for a health check, so this file holds the call back in an interceptor.
//
// Relies on: gRPC's experimental interceptors letting a batch proceed later, on another thread.
// This file also uses the private fields in which a ClientContext stores its parent server call.
// Shown by: tests/grpc/readiness_test.cc and tests/grpc/users_code_test.cc, which fail if a batch
// can no longer be held back.
// Can go: this file can be deleted when gRPC lets a program postpone READY. gRPC's own queue would
// then hold the calls for long enough.
namespace redial::internal {

// Holds a call's batches, in order, while they must not yet reach gRPC or the user's interceptors.
// It ends the call by itself if the deadline passes or the parent call ends. Thread-safe.
class HeldCall : public HeldBatches {
 public:
  using Batch = grpc::experimental::InterceptorBatchMethods;

  // `timeout` is the method's timeout from the service config.
  static std::shared_ptr<HeldCall> Make(grpc::experimental::ClientRpcInfo& call,
                                        absl::Duration timeout);
  explicit HeldCall(grpc_call* call);
  HeldCall(const HeldCall&) = delete;
  HeldCall& operator=(const HeldCall&) = delete;
  ~HeldCall() override;

  // Holds `batch`, or passes it straight on if the call has already been released.
  void Submit(Batch* batch);
  void Release() override;
  void End(absl::StatusCode code, const char* message) override;
  // If another thread is passing the batches on, blocks until gRPC has them. The wait lasts as long
  // as the user's interceptors take to run, just as starting the call would on an ordinary gRPC
  // channel.
  void AwaitRelease();
  // Discards any held batches, because the call is being destroyed. Blocks as AwaitRelease() does.
  void Abandon();

  bool ended() const override;

 private:
  enum class Phase { kHeld, kReleasing, kReleased };

  void PassOn() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AwaitOtherReleaser() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  grpc_call* const call_;
  mutable Mutex mutex_;
  CondVar released_;
  Phase phase_ ABSL_GUARDED_BY(mutex_) = Phase::kHeld;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  std::thread::id releaser_ ABSL_GUARDED_BY(mutex_);
  std::list<Batch*> batches_ ABSL_GUARDED_BY(mutex_);
  Job deadline_ ABSL_GUARDED_BY(mutex_);
  Job parent_watch_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_HELD_CALL_H_
