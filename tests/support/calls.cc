#include "support/calls.h"

#include <grpcpp/completion_queue.h>

// LeakSanitizer's, where that is linked.
extern "C" [[gnu::weak]] void __lsan_disable();  // NOLINT(*-reserved-identifier)
extern "C" [[gnu::weak]] void __lsan_enable();   // NOLINT(*-reserved-identifier)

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

void BeginAndAbandon(const std::shared_ptr<grpc::Channel>& channel,
                     std::optional<bool> wait_for_ready, const Request& request,
                     const std::function<void()>& meanwhile) {
  if (__lsan_disable != nullptr) __lsan_disable();
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  if (wait_for_ready) context.set_wait_for_ready(*wait_for_ready);
  Response response;
  grpc::Status status;
  const auto call = Echo::NewStub(channel)->AsyncSay(&context, request, &queue);
  call->Finish(&response, &status, &queue);
  if (__lsan_enable != nullptr) __lsan_enable();
  void* tag = nullptr;
  bool ok = false;
  queue.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + std::chrono::milliseconds(5));
  meanwhile();
  queue.Shutdown();
  context.TryCancel();
}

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
