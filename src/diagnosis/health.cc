#include "diagnosis/health.h"

#include <absl/status/status.h>
#include <absl/strings/str_cat.h>
#include <google/protobuf/wrappers.pb.h>
#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include "runtime/grpc_queue.h"
#include "runtime/workers.h"

namespace redial::internal {
namespace {

// These have the wire format of the health messages, whose own names belong to the user's program.
// Being real messages, they are safe for an interceptor that logs what it sees.
using Request = google::protobuf::StringValue;
using Response = google::protobuf::Int32Value;
constexpr int kServing = 1;

Health Interpret(const Plan& plan, const grpc::Status& status, int answer) {
  switch (status.error_code()) {
    case grpc::StatusCode::OK:
      return {answer == kServing ? Health::Kind::kServing : Health::Kind::kNotServing, ""};
    case grpc::StatusCode::UNIMPLEMENTED:
      return {Health::Kind::kServing, "the server has no health service"};
    case grpc::StatusCode::NOT_FOUND:
      return {Health::Kind::kNoSuchService, ""};
    case grpc::StatusCode::DEADLINE_EXCEEDED:
      return {Health::Kind::kSilent, ""};
    default:
      return {Health::Kind::kFailed,
              absl::StrCat(absl::StatusCodeToString(absl::StatusCode{status.error_code()}), ": ",
                           plan.Scrub(status.error_message()))};
  }
}

}  // namespace

struct HealthCheck::Call {
  grpc::ClientContext context;
  Request request;
  Response response;
  grpc::Status status;
  std::unique_ptr<grpc::ClientAsyncResponseReader<Response>> reader;
  std::function<void(const Health&)> on_done;  // null once finished or abandoned
};

// Starting and cancelling a call both run the user's interceptors, so workers do them.
HealthCheck::HealthCheck(std::shared_ptr<const Plan> plan, std::shared_ptr<grpc::Channel> channel,
                         std::function<void(const Health&)> on_done)
    : call_(std::make_shared<Call>()) {
  call_->on_done = std::move(on_done);
  call_->request.set_value(plan->options.health_service.value_or(""));
  call_->context.set_deadline(absl::ToChronoTime(absl::Now() + plan->options.attempt_timeout));
  call_->context.set_wait_for_ready(false);
  Workers::ForCalls().Run([call = call_, plan = std::move(plan), channel = std::move(channel)] {
    call->reader = grpc::TemplatedGenericStub<Request, Response>(channel).PrepareUnaryCall(
        &call->context, "/grpc.health.v1.Health/Check", call->request, GrpcQueue());
    call->reader->StartCall();
    call->reader->Finish(&call->response, &call->status, Tag([call, plan] {
      if (!call->on_done) return;
      std::exchange(call->on_done, nullptr)(Interpret(*plan, call->status, call->response.value()));
    }));
  });
}

HealthCheck::~HealthCheck() {
  if (!std::exchange(call_->on_done, nullptr)) return;
  Workers::ForCalls().Run([call = call_] { call->context.TryCancel(); });
}

}  // namespace redial::internal
