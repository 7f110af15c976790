#include "support/calls.h"

#include <grpcpp/completion_queue.h>

namespace redial::test {
namespace {

Result BlockingUnary(Echo::Stub& stub, grpc::ClientContext& context, const Request& request) {
  Response response;
  const grpc::Status status = stub.Say(&context, request, &response);
  return {status, response.payload()};
}

Result QueueUnary(Echo::Stub& stub, grpc::ClientContext& context, const Request& request) {
  grpc::CompletionQueue queue;
  Response response;
  grpc::Status status;
  const auto call = stub.AsyncSay(&context, request, &queue);
  call->Finish(&response, &status, &queue);
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  return {status, response.payload()};
}

Result CallbackUnary(Echo::Stub& stub, grpc::ClientContext& context, const Request& request) {
  Response response;
  const auto done = std::make_shared<std::promise<grpc::Status>>();
  stub.async()->Say(&context, &request, &response,
                    [done](const grpc::Status& status) { done->set_value(status); });
  const grpc::Status status = done->get_future().get();
  return {status, response.payload()};
}

Result ServerStream(Echo::Stub& stub, grpc::ClientContext& context, const Request& request) {
  const auto reader = stub.Listen(&context, request);
  std::string payload;
  for (Response response; reader->Read(&response);) payload += response.payload();
  return {reader->Finish(), payload};
}

Result ClientStream(Echo::Stub& stub, grpc::ClientContext& context, const Request& request) {
  Response response;
  const auto writer = stub.Upload(&context, &response);
  if (writer->Write(request) && writer->Write(Request())) writer->WritesDone();
  const grpc::Status status = writer->Finish();
  return {status, response.payload()};
}

// Several batches are outstanding at once here.
Result CallbackStream(Echo::Stub& stub, grpc::ClientContext& context, const Request& request) {
  struct Reactor : grpc::ClientBidiReactor<Request, Response> {
    void OnDone(const grpc::Status& status) override {
      std::promise(std::move(done)).set_value(status);
    }
    std::promise<grpc::Status> done;
  } reactor;
  std::future<grpc::Status> done = reactor.done.get_future();
  Response response;
  stub.async()->Chat(&context, &reactor);
  reactor.StartWrite(&request);
  reactor.StartWritesDone();
  reactor.StartRead(&response);
  reactor.StartCall();
  const grpc::Status status = done.get();
  return {status, response.payload()};
}

class Watcher : public grpc::experimental::Interceptor,
                public grpc::experimental::ClientInterceptorFactoryInterface {
 public:
  explicit Watcher(std::function<void(Batch*)> see) : see_(std::move(see)) {}

  Interceptor* CreateClientInterceptor(grpc::experimental::ClientRpcInfo* /*call*/) override {
    return new Watcher(see_);
  }
  void Intercept(Batch* batch) override {
    see_(batch);
    batch->Proceed();
  }

 private:
  const std::function<void(Batch*)> see_;
};

}  // namespace

const std::array<Style, 6> kStyles = {BlockingUnary, QueueUnary,   CallbackUnary,
                                      ServerStream,  ClientStream, CallbackStream};

Options Intercepting(const std::function<void(Batch*)>& see) {
  Options options = Quiet();
  options.interceptors = [see] {
    InterceptorFactories factories;
    factories.push_back(std::make_unique<Watcher>(see));
    return factories;
  };
  return options;
}

}  // namespace redial::test
