#include "channel/channel_maker.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include "channel/arguments.h"
#include "channel/certificates.h"
#include "channel/own_calls.h"
#include "options/given_arguments.h"
#include "route/text.h"

namespace redial::internal {
namespace {

// A channel owns its interceptor factories, and offers no other way to own something.
struct KeepsAlive : grpc::experimental::ClientInterceptorFactoryInterface {
  explicit KeepsAlive(std::shared_ptr<void> owned) : owned(std::move(owned)) {}
  grpc::experimental::Interceptor* CreateClientInterceptor(
      grpc::experimental::ClientRpcInfo* /*call*/) override {
    return nullptr;
  }

  std::shared_ptr<void> owned;
};

// A pipe is given the time of the first wait, within these bounds.
constexpr absl::Duration kLeastTimeForAPipe = absl::Seconds(1);
constexpr absl::Duration kMostTimeForAPipe = absl::Minutes(2);

void Append(InterceptorFactories& all, InterceptorFactories more) {
  std::move(more.begin(), more.end(), std::back_inserter(all));
}

}  // namespace

absl::StatusOr<std::shared_ptr<const ChannelMaker>> ChannelMaker::Make(
    std::shared_ptr<const Plan> plan, std::shared_ptr<Certificates> certificates) {
  const auto maker = std::make_shared<ChannelMaker>();
  const Options& options = plan->options;
  maker->credentials_ =
      options.credentials ? options.credentials : grpc::InsecureChannelCredentials();
  if (plan->security == Security::kTls) {
    const absl::Duration limit = std::clamp(options.timeout, kLeastTimeForAPipe, kMostTimeForAPipe);
    auto opened = certificates ? std::move(certificates) : Certificates::Open(*options.tls, limit);
    if (!opened.ok()) return opened.status();
    maker->certificates_ = *std::move(opened);
    maker->credentials_ = maker->certificates_->credentials();
  }
  if (options.call_credentials) {
    maker->credentials_ =
        grpc::CompositeChannelCredentials(maker->credentials_, options.call_credentials);
  }
  maker->plan_ = std::move(plan);
  return maker;
}

std::shared_ptr<grpc::Channel> ChannelMaker::MakeChannel(const std::string& uri, bool steered,
                                                         InterceptorFactories before,
                                                         InterceptorFactories after) const {
  InterceptorFactories users;
  if (plan_->options.interceptors) users = plan_->options.interceptors();
  users.erase(std::remove(users.begin(), users.end(), nullptr), users.end());
  InterceptorFactories all = std::move(before);
  if (!users.empty()) {
    Append(all, GuardInterceptors(std::move(users)));
    Append(all, std::move(after));
  }
  if (certificates_) all.push_back(std::make_unique<KeepsAlive>(certificates_));
  return grpc::experimental::CreateCustomChannelWithInterceptors(
      uri, credentials_, MakeArguments(*plan_, steered), std::move(all));
}

// What gRPC cannot use it turns into a channel that fails every call, with the reason.
absl::Status ChannelMaker::ExplainLameChannel() const {
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + absl::Seconds(1)));
  grpc::CompletionQueue queue;
  grpc::ByteBuffer message;
  grpc::Status status;
  const auto channel = grpc::CreateCustomChannel(UnsteeredUri(*plan_), credentials_,
                                                 MakeArguments(*plan_, /*steered=*/false));
  const auto call =
      grpc::GenericStub(channel).PrepareUnaryCall(&context, "/redial/Lame", {nullptr, 0}, &queue);
  call->StartCall();
  call->Finish(&message, &status, &queue);
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  const std::string config = FindString(plan_->options.channel_arguments, GRPC_ARG_SERVICE_CONFIG)
                                 .value_or(plan_->options.service_config);
  return absl::InvalidArgumentError(
      absl::StrCat("gRPC cannot make a channel to target \"", plan_->target.text, "\"",
                   config.empty() ? " with these credentials and channel_arguments"
                                  : " with service_config \"" + Printable(config, 100) + "\"",
                   ": ", plan_->Scrub(status.error_message())));
}

std::shared_ptr<const TlsClient> ChannelMaker::GetTlsClient() const {
  if (certificates_) return certificates_->GetTlsClient();
  static const auto* const kWithoutRoots = new std::shared_ptr(TlsClient::Make(nullptr));
  return *kWithoutRoots;
}

}  // namespace redial::internal
