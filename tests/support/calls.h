#ifndef REDIAL_TESTS_SUPPORT_CALLS_H_
#define REDIAL_TESTS_SUPPORT_CALLS_H_

#include <array>
#include <future>

#include "echo.grpc.pb.h"
#include "support/testing.h"

namespace redial::test {

struct Said {
  grpc::StatusCode code = grpc::StatusCode::OK;
  std::string message;
  Response response;
};

inline Said Say(Echo::Stub& stub, const Request& request = {},
                absl::Duration deadline = absl::InfiniteDuration()) {
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + deadline));
  Said said;
  const grpc::Status status = stub.Say(&context, request, &said.response);
  said.code = status.error_code();
  said.message = status.error_message();
  return said;
}

inline Said Say(const Connection& connection, const Request& request = {},
                absl::Duration deadline = absl::InfiniteDuration()) {
  return Say(*Echo::NewStub(connection.channel()), request, deadline);
}

// A callback call, which has begun by the time that the constructor returns.
class PendingCall {
 public:
  explicit PendingCall(const std::shared_ptr<grpc::Channel>& channel, Request request = {})
      : request_(std::move(request)) {
    Echo::NewStub(channel)->async()->Say(
        &context, &request_, &response_, [this](const grpc::Status& status) {
          std::promise(std::move(promise_))
              .set_value({status.error_code(), status.error_message(), response_});
        });
  }
  PendingCall(const PendingCall&) = delete;
  PendingCall& operator=(const PendingCall&) = delete;
  ~PendingCall() {
    if (!future_.valid()) return;
    context.TryCancel();
    future_.wait();
  }

  Said Get() { return future_.get(); }
  bool done() const {
    return future_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  grpc::ClientContext context;

 private:
  const Request request_;
  Response response_;
  std::promise<Said> promise_;
  std::future<Said> future_ = promise_.get_future();
};

// Each makes one call of its kind, and gives its status and the payload that came back.
using Result = std::pair<grpc::Status, std::string>;
using Style = Result (*)(Echo::Stub&, grpc::ClientContext&, const Request&);
extern const std::array<Style, 6> kStyles;

// One call on a new stub, with a context of its own unless one is given.
inline grpc::Status Call(Style style, const std::shared_ptr<grpc::Channel>& channel,
                         const Request& request = {}, grpc::ClientContext* context = nullptr) {
  grpc::ClientContext own;
  return style(*Echo::NewStub(channel), context != nullptr ? *context : own, request).first;
}

// As etcd-cpp-apiv3 does when it tires of a call: begins one, runs `meanwhile`, shuts its queue
// down, cancels it, and destroys the queue and the context. gRPC leaks such a call.
void BeginAndAbandon(const std::shared_ptr<grpc::Channel>& channel,
                     std::optional<bool> wait_for_ready, const Request& request,
                     const std::function<void()>& meanwhile);

// Quiet(), with an interceptor that shows each batch to `see`.
using Batch = grpc::experimental::InterceptorBatchMethods;
Options Intercepting(const std::function<void(Batch*)>& see);

// For a test that ends calls in the instant in which they begin. On any channel, gRPC's retry
// filter can leave such a call unfinished for good.
inline void TurnOffGrpcRetries(grpc::ChannelArguments& arguments) {
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
}

inline Request WithPayload(std::string payload) {
  Request request;
  request.set_payload(std::move(payload));
  return request;
}

inline Request Failing(grpc::StatusCode code, std::string message) {
  Request request = WithPayload(std::move(message));
  request.set_fail_code(code);
  return request;
}

inline Request Blocking() {
  Request request;
  request.set_block(true);
  return request;
}

}  // namespace redial::test

#endif  // REDIAL_TESTS_SUPPORT_CALLS_H_
