#include "connection/waiting_calls.h"

#include <atomic>
#include <list>

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include "connection/method_timeouts.h"
#include "diagnosis/status.h"
#include "options/arguments.h"
#include "runtime/grpc_queue.h"
#include "runtime/process.h"
#include "supervisor/supervisor.h"

namespace redial::internal {
namespace {

using grpc::StatusCode;
using grpc::experimental::ClientRpcInfo;
using Batch = grpc::experimental::InterceptorBatchMethods;
using Hook = grpc::experimental::InterceptionHookPoints;

std::atomic<uint64_t> last_ticket = 0;

bool IsConnected(ClientRpcInfo& call) {
  return call.channel()->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY;
}

// The batches of one call, kept in order until the call is released. gRPC keeps `call_` alive only
// while a batch is outstanding, so it is touched only then.
class HeldCall : public std::enable_shared_from_this<HeldCall> {
 public:
  HeldCall(std::shared_ptr<Supervisor> supervisor, ClientRpcInfo* call, Time deadline)
      : supervisor_(std::move(supervisor)), call_(call), deadline_(deadline) {}

  void Submit(Batch* batch) {
    std::unique_lock lock(mutex_);
    if (phase_ == Phase::kReleased) {
      lock.unlock();
      return batch->Proceed();
    }
    // Here the caller pays for a large message, not a worker that other calls share. The user's
    // interceptors, though, expect to see the message itself.
    if (batch->QueryInterceptionHookPoint(Hook::PRE_SEND_MESSAGE) &&
        !supervisor_->plan().options.interceptors) {
      batch->GetSerializedSendMessage();
    }
    batches_.push_back(batch);
    if (phase_ == Phase::kNew) Hold();
  }

  void Cancel() {
    const std::lock_guard lock(mutex_);
    if (phase_ == Phase::kNew) phase_ = Phase::kReleased;
    if (phase_ != Phase::kHeld || std::exchange(cancelled_, true)) return;
    supervisor_->Forget(ticket_);
    Workers::ForCalls().Run([self = shared_from_this()] { self->Release(StatusCode::CANCELLED); });
  }

 private:
  enum class Phase { kNew, kHeld, kReleasing, kReleased };

  void Hold() {
    phase_ = Phase::kHeld;
    supervisor_->Hold({ticket_, deadline_,
                       [self = shared_from_this()](StatusCode code) { self->Release(code); }});
  }

  void Release(StatusCode code) {
    std::unique_lock lock(mutex_);
    if (phase_ != Phase::kHeld) return;
    if (cancelled_) code = StatusCode::CANCELLED;
    if (code == StatusCode::OK || code == StatusCode::UNAVAILABLE) {
      // The news may be stale, either way.
      const bool connected = IsConnected(*call_);
      const bool gave_up = supervisor_->board().state() == Connection::State::kGaveUp;
      if (!connected && !gave_up) return Hold();
      code = connected ? StatusCode::OK : StatusCode::UNAVAILABLE;
    }
    phase_ = Phase::kReleasing;
    lock.unlock();
    if (code != StatusCode::OK) End(code);
    for (lock.lock(); !batches_.empty(); lock.lock()) {
      Batch* batch = batches_.front();
      batches_.pop_front();
      lock.unlock();
      batch->Proceed();
    }
    phase_ = Phase::kReleased;
  }

  void End(StatusCode code) {
    std::string message = Summarize(supervisor_->board().diagnosis());
    if (code == StatusCode::DEADLINE_EXCEEDED) message.insert(0, "deadline passed waiting for ");
    if (cancelled_) message.insert(0, "cancelled while waiting for ");
    grpc_call_cancel_with_status(call_->client_context()->c_call(),
                                 static_cast<grpc_status_code>(code), message.c_str(), nullptr);
  }

  const std::shared_ptr<Supervisor> supervisor_;
  ClientRpcInfo* const call_;
  const Time deadline_;
  const uint64_t ticket_ = ++last_ticket;
  std::mutex mutex_;
  Phase phase_ = Phase::kNew;
  bool cancelled_ = false;
  std::list<Batch*> batches_;
};

class Interceptor : public grpc::experimental::Interceptor {
 public:
  // With no `held`, the call goes straight to gRPC.
  Interceptor(std::shared_ptr<Supervisor> supervisor, std::shared_ptr<HeldCall> held)
      : supervisor_(std::move(supervisor)), held_(std::move(held)) {}

  void Intercept(Batch* batch) override {
    if (batch->QueryInterceptionHookPoint(Hook::PRE_SEND_CANCEL)) {
      if (held_) held_->Cancel();
    } else if (batch->QueryInterceptionHookPoint(Hook::POST_RECV_STATUS)) {
      OnStatus(*batch->GetRecvStatus());
    } else if (held_) {
      return std::shared_ptr(held_)->Submit(batch);
    }
    batch->Proceed();
  }

 private:
  void OnStatus(grpc::Status& status) {
    if (status.error_code() != StatusCode::UNAVAILABLE) {
      if (status.error_code() != StatusCode::CANCELLED &&
          status.error_code() != StatusCode::DEADLINE_EXCEEDED) {
        supervisor_->CallAnswered();
      }
      return;
    }
    if (held_) return;
    const Diagnosis diagnosis = supervisor_->board().diagnosis();
    if (!diagnosis.cause) return;
    status = {
        StatusCode::UNAVAILABLE,
        Summarize(diagnosis) + " gRPC says: " + supervisor_->plan().Scrub(status.error_message()),
        status.error_details()};
  }

  const std::shared_ptr<Supervisor> supervisor_;
  const std::shared_ptr<HeldCall> held_;
};

class Factory : public grpc::experimental::ClientInterceptorFactoryInterface {
 public:
  explicit Factory(std::shared_ptr<Supervisor> supervisor)
      : supervisor_(std::move(supervisor)),
        timeouts_(FindString(supervisor_->plan().options.channel_arguments, GRPC_ARG_SERVICE_CONFIG)
                      .value_or(supervisor_->plan().options.service_config)) {}
  Factory(const Factory&) = delete;
  Factory& operator=(const Factory&) = delete;
  ~Factory() override { supervisor_->Close(); }

  grpc::experimental::Interceptor* CreateClientInterceptor(ClientRpcInfo* call) override {
    if (Forked()) return nullptr;
    BeforeCall();
    const bool closed = supervisor_->board().closed();
    if (!closed && IsConnected(*call)) return nullptr;
    if (!closed && !supervisor_->plan().options.calls_wait) return new Interceptor(supervisor_, {});
    const absl::Duration limit =
        std::min(absl::FromChrono(call->client_context()->deadline()) - absl::Now(),
                 timeouts_.For(call->method()));
    return new Interceptor(supervisor_,
                           std::make_shared<HeldCall>(supervisor_, call, Now() + limit));
  }

 private:
  const std::shared_ptr<Supervisor> supervisor_;
  const MethodTimeouts timeouts_;
};

}  // namespace

std::unique_ptr<grpc::experimental::ClientInterceptorFactoryInterface> MakeWaitingCallFactory(
    std::shared_ptr<Supervisor> supervisor) {
  return std::make_unique<Factory>(std::move(supervisor));
}

}  // namespace redial::internal
