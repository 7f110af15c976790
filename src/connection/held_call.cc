#include "connection/held_call.h"

#include <absl/time/clock.h>
#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include "diagnosis/status.h"

namespace redial::internal {
namespace {

using grpc::StatusCode;
using grpc::experimental::ClientRpcInfo;

bool IsConnected(ClientRpcInfo& call) {
  return call.channel()->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY;
}

Time DeadlineOf(const Link& link, ClientRpcInfo& call) {
  return Now() + std::min(absl::FromChrono(call.client_context()->deadline()) - absl::Now(),
                          link.plan().service_config.TimeoutFor(call.method()));
}

}  // namespace

bool IsAdmitted(const Link& link, ClientRpcInfo& call) {
  const bool open = link.state().admission() == Admission::kAdmit ||
                    (link.IsInOnConnect() && !link.state().closed());
  return open && IsConnected(call);
}

std::string DescribeForCall(const Diagnosis& diagnosis) {
  // Frameworks look for gRPC's own words to tell a certificate fault from an outage.
  const bool in_handshake = diagnosis.cause && diagnosis.cause != Cause::kTlsRequired &&
                            Name(*diagnosis.cause).substr(0, 4) == "tls_";
  return Summarize(diagnosis) + (in_handshake ? " (TLS handshake failed)" : "");
}

HeldCall::HeldCall(std::shared_ptr<Link> link, ClientRpcInfo* call, bool cancelled)
    : link_(std::move(link)),
      call_(call),
      deadline_(DeadlineOf(*link_, *call)),
      may_wait_(!link_->IsInOnConnect()),
      cancelled_(cancelled) {}

void HeldCall::Submit(Batch* batch) {
  std::unique_lock lock(mutex_);
  if (phase_ == Phase::kReleased) {
    lock.unlock();
    return batch->Proceed();
  }
  // Here the caller pays for a large message, not a worker that other calls share. The user's
  // interceptors, though, expect to see the message itself.
  if (batch->QueryInterceptionHookPoint(
          grpc::experimental::InterceptionHookPoints::PRE_SEND_MESSAGE) &&
      !link_->plan().options.interceptors) {
    batch->GetSerializedSendMessage();
  }
  batches_.push_back(batch);
  if (phase_ != Phase::kNew) return;
  phase_ = Phase::kHeld;
  lock.unlock();
  Reconsider();
}

void HeldCall::Cancel() {
  const std::lock_guard lock(mutex_);
  if (std::exchange(cancelled_, true) || phase_ != Phase::kHeld) return;
  link_->Forget(ticket_);
  Workers::ForCalls().Run([self = shared_from_this()] { self->Reconsider(); });
}

std::optional<grpc::Status> HeldCall::ending() const {
  const std::lock_guard lock(mutex_);
  return ending_;
}

int64_t HeldCall::disconnections() const {
  const std::lock_guard lock(mutex_);
  return disconnections_;
}

void HeldCall::Hold() {
  if (!std::exchange(waited_, true)) ++link_->calls_waited;
  link_->Hold({ticket_, deadline_, [self = shared_from_this()] { self->Reconsider(); }});
}

void HeldCall::Reconsider() {
  std::unique_lock lock(mutex_);
  if (phase_ != Phase::kHeld) return;
  disconnections_ = link_->state().disconnections();
  const std::optional<grpc::Status> decision = Decide();
  if (!decision) return Hold();
  phase_ = Phase::kReleasing;
  if (!decision->ok()) ending_ = decision;
  if (!decision->ok() && waited_) ++link_->calls_failed_waiting;
  lock.unlock();
  if (!decision->ok()) {
    grpc_call_cancel_with_status(call_->client_context()->c_call(),
                                 static_cast<grpc_status_code>(decision->error_code()),
                                 decision->error_message().c_str(), nullptr);
  }
  for (lock.lock(); !batches_.empty(); lock.lock()) {
    Batch* batch = batches_.front();
    batches_.pop_front();
    lock.unlock();
    batch->Proceed();
  }
  phase_ = Phase::kReleased;
}

std::optional<grpc::Status> HeldCall::Decide() const {
  const PublishedState& state = link_->state();
  const Report report = state.report();
  const auto ending = [&](StatusCode code, const char* prefix) {
    return grpc::Status(code, prefix + DescribeForCall(state.ToFailure(report)));
  };
  if (cancelled_) return ending(StatusCode::CANCELLED, "cancelled while waiting for ");
  if (Now() >= deadline_)
    return ending(StatusCode::DEADLINE_EXCEEDED, "deadline passed waiting for ");
  if (report.stopped == StopReason::kClosed) return ending(StatusCode::CANCELLED, "");
  if (!may_wait_)
    return ending(StatusCode::UNAVAILABLE, "the connection ended during on_connect: ");
  if (report.admission == Admission::kFail) return ending(StatusCode::UNAVAILABLE, "");
  if (report.admission == Admission::kLeaveToGrpc ||
      (report.admission == Admission::kAdmit && IsConnected(*call_)))
    return grpc::Status::OK;
  return std::nullopt;
}

}  // namespace redial::internal
