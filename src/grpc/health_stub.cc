#include "grpc/health_stub.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <grpcpp/generic/generic_stub.h>

#include "grpc/compat/own_calls.h"
#include "grpc/compat/queue.h"
#include "grpc/health_messages.h"
#include "runtime/workers.h"

// Starting, cancelling and destroying a call all run the user's interceptors, which may block. So
// worker threads do those, and the event-loop thread only reads the results.
namespace redial::internal {
namespace {

using GenericHealthStub = grpc::TemplatedGenericStub<HealthRequest, HealthResponse>;

// The state of one health call. It lives until gRPC is done with the call, which may be after the
// caller has cancelled it by destroying the Job handle that Check() or Watch() returned.
struct HealthCall {
  static std::shared_ptr<HealthCall> Make(const Plan& plan, std::shared_ptr<grpc::Channel> channel,
                                          const char* method) {
    std::shared_ptr<HealthCall> call(new HealthCall, [](HealthCall* ended) {
      Workers::ForCalls().Run([ended] { delete ended; });
    });
    call->channel = std::move(channel);
    call->method = absl::StrCat("/grpc.health.v1.Health/", method);
    call->request.Set(plan.health_service.value_or(""));
    call->context.set_wait_for_ready(false);
    return call;
  }

  void End() {
    on_response = nullptr;
    if (!on_end) return;
    HealthReply reply{
        absl::StatusCode{status.error_code()}, status.error_message(), response.status, {}};
    for (const auto& [name, value] : context.GetServerTrailingMetadata())
      reply.trailers[{name.begin(), name.end()}] = {value.begin(), value.end()};
    std::exchange(on_end, nullptr)(reply);
  }

  // Both callbacks are null once the call has ended, or has been cancelled by destroying its Job
  // handle. Use them only on the event-loop thread.
  OnHealthReply on_response;
  OnHealthReply on_end;

  // Held so that the channel pointer's deleter runs only after the call has been destroyed.
  std::shared_ptr<grpc::Channel> channel;
  // Stored here because the user's interceptors are given a pointer into this string.
  std::string method;
  grpc::ClientContext context;
  HealthRequest request;
  HealthResponse response;
  grpc::Status status;
  std::unique_ptr<grpc::ClientAsyncResponseReader<HealthResponse>> unary;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<HealthRequest, HealthResponse>> stream;
};

Job CancelWhenDropped(const std::shared_ptr<HealthCall>& call) {
  return {call.get(), [weak = std::weak_ptr(call)](void* /*unused*/) {
            const std::shared_ptr<HealthCall> alive = weak.lock();
            if (!alive || !alive->on_end) return;
            alive->on_response = alive->on_end = nullptr;
            Workers::ForCalls().Run([alive] { alive->context.TryCancel(); });
          }};
}

void ReadHealthStream(const std::shared_ptr<HealthCall>& call) {
  call->response.status.reset();
  call->stream->Read(&call->response, BackgroundTag([call] {
    if (!call->response.status)
      return call->stream->Finish(&call->status, Tag([call] { call->End(); }));
    if (call->on_response)
      OnHealthReply{call->on_response}({absl::StatusCode::kOk, "", call->response.status, {}});
    ReadHealthStream(call);
  }));
}

class ChannelHealthStub : public HealthStub {
 public:
  ChannelHealthStub(std::shared_ptr<const Plan> plan, std::weak_ptr<grpc::Channel> channel)
      : plan_(std::move(plan)), channel_(std::move(channel)) {}

  bool IsConnected() override {
    const std::shared_ptr<grpc::Channel> channel = channel_.lock();
    return channel && channel->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY;
  }

  Job Check(OnHealthReply on_end) override {
    std::shared_ptr<grpc::Channel> channel = channel_.lock();
    if (!channel) return std::make_shared<bool>();
    const std::shared_ptr<HealthCall> call = HealthCall::Make(*plan_, std::move(channel), "Check");
    call->on_end = std::move(on_end);
    call->context.set_deadline(absl::ToChronoTime(absl::Now() + plan_->settings.attempt_timeout));
    Workers::ForCalls().Run([call] {
      const OwnCallScope own;
      call->unary = GenericHealthStub(call->channel)
                        .PrepareUnaryCall(&call->context, call->method, call->request, GrpcQueue());
      call->unary->StartCall();
      call->unary->Finish(&call->response, &call->status, Tag([call] { call->End(); }));
    });
    return CancelWhenDropped(call);
  }

  Job Watch(OnHealthReply on_response, OnHealthReply on_end) override {
    std::shared_ptr<grpc::Channel> channel = channel_.lock();
    if (!channel) return std::make_shared<bool>();
    const std::shared_ptr<HealthCall> call = HealthCall::Make(*plan_, std::move(channel), "Watch");
    call->on_response = std::move(on_response);
    call->on_end = std::move(on_end);
    Workers::ForCalls().Run([call] {
      const OwnCallScope own;
      call->stream =
          GenericHealthStub(call->channel).PrepareCall(&call->context, call->method, GrpcQueue());
      call->stream->StartCall(Tag([call] {
        call->stream->WriteLast(call->request, {}, Tag([call] { ReadHealthStream(call); }));
      }));
    });
    return CancelWhenDropped(call);
  }

 private:
  const std::shared_ptr<const Plan> plan_;
  const std::weak_ptr<grpc::Channel> channel_;
};

}  // namespace

std::shared_ptr<HealthStub> MakeHealthStub(std::shared_ptr<const Plan> plan,
                                           std::weak_ptr<grpc::Channel> channel) {
  return std::make_shared<ChannelHealthStub>(std::move(plan), std::move(channel));
}

}  // namespace redial::internal
