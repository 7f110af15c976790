#include <grpcpp/create_channel.h>

#include "grpc/environment.h"
#include "grpc/open.h"
#include "grpc/sharing.h"
#include "redial/redial.h"
#include "runtime/process.h"

namespace redial {
namespace {

using grpc::experimental::Interceptor;

// An interceptor factory that replaces the status of every call with the error `why`.
class Refuser : public grpc::experimental::ClientInterceptorFactoryInterface {
 public:
  explicit Refuser(const absl::Status& why)
      : why_(static_cast<grpc::StatusCode>(why.code()), "redial: " + std::string(why.message())) {}

  Interceptor* CreateClientInterceptor(grpc::experimental::ClientRpcInfo* /*call*/) override {
    return new Refusal(why_);
  }

 private:
  struct Refusal : Interceptor {
    explicit Refusal(const grpc::Status& why) : why(why) {}
    void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
      if (batch->QueryInterceptionHookPoint(
              grpc::experimental::InterceptionHookPoints::POST_RECV_STATUS))
        *batch->GetRecvStatus() = why;
      batch->Proceed();
    }

    const grpc::Status& why;
  };

  const grpc::Status why_;
};

// Returns a channel on which every call fails with `why`. Given null credentials, gRPC makes a
// channel that never connects and fails every call, and Refuser then replaces the status.
std::shared_ptr<grpc::Channel> FailingChannel(const absl::Status& why) {
  InterceptorFactories factories;
  factories.push_back(std::make_unique<Refuser>(why));
  return grpc::experimental::CreateCustomChannelWithInterceptors("", nullptr, {},
                                                                 std::move(factories));
}

// Returns a function that makes any number of sets of factories, all forwarding to `factories`.
// This is needed because a channel takes ownership of its factories, yet the temporary channels
// that redial makes for diagnosis need the same interceptors as the main channel.
std::function<InterceptorFactories()> Share(InterceptorFactories factories) {
  using Factory = grpc::experimental::ClientInterceptorFactoryInterface;
  struct Shared : Factory {
    explicit Shared(std::shared_ptr<Factory> factory) : factory(std::move(factory)) {}
    Interceptor* CreateClientInterceptor(grpc::experimental::ClientRpcInfo* call) override {
      return factory->CreateClientInterceptor(call);
    }

    const std::shared_ptr<Factory> factory;
  };
  const std::vector<std::shared_ptr<Factory>> all(std::move_iterator(factories.begin()),
                                                  std::move_iterator(factories.end()));
  return [all] {
    InterceptorFactories made;
    for (const std::shared_ptr<Factory>& factory : all) {
      if (factory) made.push_back(std::make_unique<Shared>(factory));
    }
    return made;
  };
}

}  // namespace

std::shared_ptr<grpc::Channel> CreateChannel(
    const std::string& target, const std::shared_ptr<grpc::ChannelCredentials>& credentials) {
  return redial::CreateCustomChannel(target, credentials, {});
}

std::shared_ptr<grpc::Channel> CreateCustomChannel(
    const std::string& target, const std::shared_ptr<grpc::ChannelCredentials>& credentials,
    const grpc::ChannelArguments& arguments) {
  return redial::CreateCustomChannelWithInterceptors(target, credentials, arguments, {});
}

std::shared_ptr<grpc::Channel> CreateCustomChannelWithInterceptors(
    const std::string& target, const std::shared_ptr<grpc::ChannelCredentials>& credentials,
    const grpc::ChannelArguments& arguments, InterceptorFactories factories) {
  if (!credentials) return FailingChannel(absl::InvalidArgumentError("credentials is null"));
  if (absl::Status status = internal::StartRuntime(); !status.ok()) return FailingChannel(status);
  Options options;
  for (const std::string& warning : internal::ApplyEnvironmentTo(options).AsWarnings())
    internal::WarnOnce(options.log, warning);
  if (!factories.empty()) options.interceptors = Share(std::move(factories));
  options.credentials = credentials;
  options.channel_arguments = arguments;
  const auto channel = internal::OpenShared(target, std::move(options));
  return channel.ok() ? *channel : FailingChannel(channel.status());
}

std::shared_ptr<grpc::Channel> CreateChannel(const std::string& target, const Options& options) {
  const auto opened = internal::Open({target}, options);
  return opened.ok() ? opened->front().channel : FailingChannel(opened.status());
}

}  // namespace redial
