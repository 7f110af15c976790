#include "grpc/health.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>

#include "diagnosis/call_rules.h"
#include "grpc/health_messages.h"
#include "grpc/own_calls.h"
#include "grpc/queue.h"
#include "runtime/workers.h"

namespace redial::internal {
namespace {

using Stub = grpc::TemplatedGenericStub<HealthRequest, HealthResponse>;
using grpc::StatusCode;

constexpr absl::Duration kPollEvery = absl::Seconds(1);

Health Interpret(const Plan& plan, const grpc::Status& status, const HealthResponse& response) {
  return InterpretHealth(plan, absl::StatusCode{status.error_code()}, status.error_message(),
                         response.status);
}

struct Call {
  // Ending a call runs the destructors of the user's interceptors, so a worker does it.
  static std::shared_ptr<Call> Make(const Plan& plan, const char* method) {
    std::shared_ptr<Call> call(
        new Call, [](Call* ended) { Workers::ForCalls().Run([ended] { delete ended; }); });
    call->method = absl::StrCat("/grpc.health.v1.Health/", method);
    call->request.Set(plan.health_service.value_or(""));
    call->context.set_wait_for_ready(false);
    return call;
  }

  std::string method;  // the user's interceptors get a pointer to it
  grpc::ClientContext context;
  HealthRequest request;
  HealthResponse response;
  grpc::Status status;
  std::unique_ptr<grpc::ClientAsyncResponseReader<HealthResponse>> unary;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<HealthRequest, HealthResponse>> stream;
};

// Starting and cancelling a call both run the user's code, so workers do them.
void Cancel(std::shared_ptr<Call> call) {
  if (call) Workers::ForCalls().Run([call = std::move(call)] { call->context.TryCancel(); });
}

class Check : public std::enable_shared_from_this<Check> {
 public:
  Check(std::shared_ptr<const Plan> plan, OnHealth on_done)
      : plan_(std::move(plan)), on_done_(std::move(on_done)) {}
  Check(const Check&) = delete;
  Check& operator=(const Check&) = delete;
  ~Check() { Cancel(call_); }

  void Start(std::shared_ptr<grpc::Channel> channel) {
    call_ = Call::Make(*plan_, "Check");
    call_->context.set_deadline(absl::ToChronoTime(absl::Now() + plan_->settings.attempt_timeout));
    // An interceptor that is stuck would outlast the deadline.
    limit_.Set(Now() + plan_->settings.attempt_timeout, [this] {
      Finish({Health::Kind::kSilent, ""});
    });
    Workers::ForCalls().Run([call = call_, channel = std::move(channel), weak = weak_from_this()] {
      const OwnCallScope own;
      call->unary =
          Stub(channel).PrepareUnaryCall(&call->context, call->method, call->request, GrpcQueue());
      call->unary->StartCall();
      call->unary->Finish(&call->response, &call->status, Tag([call, weak] {
        const std::shared_ptr<Check> self = weak.lock();
        if (!self) return;
        self->call_.reset();
        self->Finish(Interpret(*self->plan_, call->status, call->response));
      }));
    });
  }

 private:
  void Finish(const Health& health) {
    limit_.Cancel();
    if (on_done_) std::exchange(on_done_, nullptr)(health);
  }

  const std::shared_ptr<const Plan> plan_;
  OnHealth on_done_;
  std::shared_ptr<Call> call_;
  Timer limit_;
};

// A stream can end for reasons that say nothing of health, such as a front's idle timeout. So its
// end is followed by a Check, and only that can fail.
class Follower : public std::enable_shared_from_this<Follower> {
 public:
  Follower(std::shared_ptr<const Plan> plan, std::weak_ptr<grpc::Channel> channel,
           OnHealth on_change)
      : plan_(std::move(plan)), channel_(std::move(channel)), on_change_(std::move(on_change)) {}
  Follower(const Follower&) = delete;
  Follower& operator=(const Follower&) = delete;
  ~Follower() { Cancel(call_); }

  void Watch() {
    std::shared_ptr<grpc::Channel> channel = channel_.lock();
    if (!channel) return;
    call_ = Call::Make(*plan_, "Watch");
    Workers::ForCalls().Run([call = call_, channel = std::move(channel), weak = weak_from_this()] {
      const OwnCallScope own;
      call->stream = Stub(channel).PrepareCall(&call->context, call->method, GrpcQueue());
      call->stream->StartCall(Tag([call, weak] {
        call->stream->WriteLast(call->request, {}, Tag([call, weak] { Read(call, weak); }));
      }));
    });
  }

 private:
  static void Read(const std::shared_ptr<Call>& call, const std::weak_ptr<Follower>& weak) {
    constexpr int kNoMessage = -1;
    call->response.status = kNoMessage;
    call->stream->Read(&call->response, BackgroundTag([call, weak] {
      if (call->response.status == kNoMessage) {
        return call->stream->Finish(&call->status, Tag([call, weak] {
          if (const auto self = weak.lock()) self->OnEnded();
        }));
      }
      if (const auto self = weak.lock())
        self->on_change_(Interpret(*self->plan_, grpc::Status::OK, call->response));
      Read(call, weak);
    }));
  }

  void OnEnded() {
    const grpc::Status status = std::exchange(call_, nullptr)->status;
    has_watch_ = status.error_code() != StatusCode::UNIMPLEMENTED;
    Poll();
  }

  void Poll() {
    std::shared_ptr<grpc::Channel> channel = channel_.lock();
    // A call would wake a channel that has lost its connection.
    if (!channel || channel->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_READY) return;
    check_ = CheckHealth(plan_, std::move(channel), [this](const Health& health) {
      const std::shared_ptr<Follower> alive = shared_from_this();
      if (health.passes()) next_.Set(Now() + kPollEvery, [this] { has_watch_ ? Watch() : Poll(); });
      on_change_(health);
    });
  }

  const std::shared_ptr<const Plan> plan_;
  const std::weak_ptr<grpc::Channel> channel_;
  const OnHealth on_change_;
  std::shared_ptr<Call> call_;
  Job check_;
  bool has_watch_ = true;
  Timer next_;
};

}  // namespace

Job CheckHealth(std::shared_ptr<const Plan> plan, std::shared_ptr<grpc::Channel> channel,
                OnHealth on_done) {
  const auto check = std::make_shared<Check>(std::move(plan), std::move(on_done));
  check->Start(std::move(channel));
  return check;
}

Job FollowHealth(std::shared_ptr<const Plan> plan, std::weak_ptr<grpc::Channel> channel,
                 OnHealth on_change) {
  const auto follower =
      std::make_shared<Follower>(std::move(plan), std::move(channel), std::move(on_change));
  follower->Watch();
  return follower;
}

}  // namespace redial::internal
