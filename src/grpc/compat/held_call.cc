#include "grpc/compat/held_call.h"

#include <absl/time/clock.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include "dial/hand_off.h"
#include "grpc/compat/own_calls.h"
#include "grpc/compat/private_fields.h"
#include "grpc/compat/queue.h"
#include "runtime/workers.h"

namespace redial::internal {
namespace {

using grpc::StatusCode;

// Runs `on_end` when the call's parent is cancelled or reaches its deadline. gRPC reports those
// events only by failing a call's batches, and redial is withholding this call's batches from gRPC.
// So this function starts a dummy call with the same parent, on a channel that never connects. When
// the dummy call fails, its status code is passed to `on_end`.
Job WatchParent(grpc::ClientContext& context, std::function<void(StatusCode)> on_end) {
  static auto* const kNowhere = [] {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    return new grpc::GenericStub(
        grpc::CreateCustomChannel(NowhereUri(1), grpc::InsecureChannelCredentials(), arguments));
  }();
  struct Sibling {
    const std::string method = "/redial/Sibling";
    grpc::ClientContext context;
    grpc::ByteBuffer response;
    grpc::Status status;
    std::unique_ptr<grpc::GenericClientAsyncResponseReader> call;
  };
  const auto sibling = std::make_shared<Sibling>();
  CopyParent(context, sibling->context);
  sibling->context.set_wait_for_ready(true);
  sibling->call =
      kNowhere->PrepareUnaryCall(&sibling->context, sibling->method, {nullptr, 0}, GrpcQueue());
  sibling->call->StartCall();
  sibling->call->Finish(
      &sibling->response, &sibling->status,
      Tag([sibling, on_end = std::move(on_end)] { on_end(sibling->status.error_code()); }));
  return {nullptr, [sibling](void* /*unused*/) { sibling->context.TryCancel(); }};
}

}  // namespace

std::shared_ptr<HeldCall> HeldCall::Make(grpc::experimental::ClientRpcInfo& call,
                                         absl::Duration timeout) {
  grpc::ClientContext& context = *call.client_context();
  auto held = std::make_shared<HeldCall>(context.c_call());
  const auto end = [weak = std::weak_ptr(held)](StatusCode code) {
    Workers::ForCalls().RunEvenIfStarved([weak, code] {
      if (const auto self = weak.lock())
        self->End(absl::StatusCode{code},
                  code == StatusCode::CANCELLED ? "Cancelled" : "Deadline Exceeded");
    });
  };
  const absl::Duration left = std::min(absl::FromChrono(context.deadline()) - absl::Now(), timeout);
  const MutexLock lock(held->mutex_);
  held->deadline_ = RunAt(Now() + left, [end] { end(StatusCode::DEADLINE_EXCEEDED); });
  if (HasParent(context)) held->parent_watch_ = WatchParent(context, end);
  return held;
}

HeldCall::HeldCall(grpc_call* call) : call_(call) { grpc_call_ref(call_); }

HeldCall::~HeldCall() { grpc_call_unref(call_); }

void HeldCall::Submit(Batch* batch) {
  MutexLock lock(mutex_);
  if (phase_ != Phase::kReleased) return batches_.push_back(batch);
  lock.Unlock();
  batch->Proceed();
}

void HeldCall::Release() {
  const MutexLock lock(mutex_);
  if (phase_ == Phase::kHeld) PassOn();
}

void HeldCall::End(absl::StatusCode code, const char* message) {
  const MutexLock lock(mutex_);
  if (phase_ != Phase::kHeld) return;
  ended_ = true;
  // gRPC has none of the call's batches yet, so this runs no callbacks and is safe under the lock.
  grpc_call_cancel_with_status(call_, static_cast<grpc_status_code>(code), message, nullptr);
  PassOn();
}

void HeldCall::AwaitRelease() {
  const MutexLock lock(mutex_);
  AwaitOtherReleaser();
}

void HeldCall::Abandon() {
  const MutexLock lock(mutex_);
  batches_.clear();
  AwaitOtherReleaser();
  phase_ = Phase::kReleased;
}

bool HeldCall::ended() const {
  const MutexLock lock(mutex_);
  return ended_;
}

void HeldCall::PassOn() {
  const ContainedScope contained;
  phase_ = Phase::kReleasing;
  releaser_ = std::this_thread::get_id();
  deadline_.reset();
  parent_watch_.reset();
  while (!batches_.empty()) {
    Batch* batch = batches_.front();
    batches_.pop_front();
    mutex_.Unlock();
    batch->Proceed();
    mutex_.Lock();
  }
  phase_ = Phase::kReleased;
  released_.SignalAll();
}

void HeldCall::AwaitOtherReleaser() {
  while (phase_ == Phase::kReleasing && releaser_ != std::this_thread::get_id())
    released_.WaitUntil(mutex_, kNever);
}

}  // namespace redial::internal
