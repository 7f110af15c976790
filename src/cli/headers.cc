#include "cli/subcommands.h"
#include "diagnosis/health_reply.h"

namespace redial::command {
namespace {

using Headers = std::shared_ptr<const std::vector<internal::Header>>;
using Hook = grpc::experimental::InterceptionHookPoints;

struct Adder : grpc::experimental::Interceptor {
  explicit Adder(Headers headers) : headers(std::move(headers)) {}

  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(Hook::PRE_SEND_INITIAL_METADATA)) {
      for (const internal::Header& header : *headers)
        batch->GetSendInitialMetadata()->emplace(header.name, header.value);
    }
    if (batch->QueryInterceptionHookPoint(Hook::POST_RECV_STATUS)) {
      grpc::Status& status = *batch->GetRecvStatus();
      status = {status.error_code(), HideValues(*headers, absl::StatusCode{status.error_code()},
                                                status.error_message())};
    }
    batch->Proceed();
  }

  const Headers headers;
};

struct AdderFactory : grpc::experimental::ClientInterceptorFactoryInterface {
  explicit AdderFactory(Headers headers) : headers(std::move(headers)) {}

  grpc::experimental::Interceptor* CreateClientInterceptor(
      grpc::experimental::ClientRpcInfo* /*call*/) override {
    return new Adder(headers);
  }

  const Headers headers;
};

}  // namespace

std::function<InterceptorFactories()> AddHeaders(std::vector<internal::Header> headers) {
  return [shared = std::make_shared<const std::vector<internal::Header>>(std::move(headers))] {
    InterceptorFactories factories;
    factories.push_back(std::make_unique<AdderFactory>(shared));
    return factories;
  };
}

}  // namespace redial::command
