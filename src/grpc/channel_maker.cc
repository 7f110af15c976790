#include "grpc/channel_maker.h"

#include <typeinfo>

#include <absl/time/clock.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/generic/generic_stub.h>

#include "diagnosis/call_rules.h"
#include "dial/kernel_facts.h"
#include "grpc/channel_arguments.h"
#include "grpc/compat/early_goaway.h"
#include "grpc/compat/own_calls.h"
#include "grpc/compat/queue.h"
#include "grpc/compat/self_test.h"
#include "grpc/compat/shared_backoff.h"
#include "grpc/compat/socket_mutator.h"
#include "grpc/compat/tls_credentials.h"
#include "options/arguments.h"
#include "tls/renewal.h"

namespace redial::internal {
namespace {

bool is_the_command = false;

// An interceptor factory that only keeps `owned` alive. A channel owns its factories, and offers no
// other way to tie an object to its lifetime.
struct KeepsAlive : grpc::experimental::ClientInterceptorFactoryInterface {
  explicit KeepsAlive(std::shared_ptr<void> owned) : owned(std::move(owned)) {}
  grpc::experimental::Interceptor* CreateClientInterceptor(
      grpc::experimental::ClientRpcInfo* /*call*/) override {
    return nullptr;
  }

  std::shared_ptr<void> owned;
};

void Append(InterceptorFactories& all, InterceptorFactories more) {
  std::move(more.begin(), more.end(), std::back_inserter(all));
}

}  // namespace

void NameFlagsInRemedies() { is_the_command = true; }

Security SecurityOf(const grpc::ChannelCredentials& given) {
  static const std::type_info& plaintext = []() -> const std::type_info& {
    const std::shared_ptr<grpc::ChannelCredentials> made = grpc::InsecureChannelCredentials();
    const grpc::ChannelCredentials& model = *made;
    return typeid(model);
  }();
  return typeid(given) == plaintext ? Security::kPlaintext : Security::kOpaque;
}

absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(absl::string_view target,
                                                     const Options& options, Syntax syntax) {
  DriverFacts facts;
  facts.grpc_release = GrpcRelease();
  facts.syntax = syntax;
  facts.arguments = ReadArguments(options.channel_arguments);
  if (options.credentials) facts.credentials = SecurityOf(*options.credentials);
  facts.has_call_credentials = options.call_credentials != nullptr;
  facts.has_on_connect = options.on_connect != nullptr;
  facts.has_socket_hooks =
      FindPointer(options.channel_arguments, GRPC_ARG_SOCKET_MUTATOR) != nullptr ||
      FindPointer(options.channel_arguments, GRPC_ARG_SOCKET_FACTORY) != nullptr;
  facts.calls_mutator = GrpcCallsTheMutator();
  AddKernelFacts(facts);
  facts.vocabulary.has_own_credentials = options.credentials != nullptr;
  if (is_the_command) facts.vocabulary.interface = Interface::kFlags;
  // Only redial's drop-in replacements for grpc::CreateChannel() use Syntax::kGrpc. Those functions
  // take no Options argument. So when an error message advises the user to change a setting, the
  // message must name an environment variable instead of a field of Options.
  if (syntax == Syntax::kGrpc) {
    facts.vocabulary.interface = Interface::kVariablesOnly;
    facts.vocabulary.wait_for = "REDIAL_WAIT_FOR";
    facts.may_share = !options.interceptors && ChannelsShareSubchannels();
    facts.sticks_in_shared_backoff = ChannelsStickInSharedBackoff();
  }
  Settings settings;
  CopySettings(options, settings);
  return MakePlan(target, settings, std::move(facts));
}

absl::StatusOr<std::shared_ptr<const ChannelMaker>> ChannelMaker::Make(
    absl::string_view target, const Options& options, Syntax syntax,
    std::shared_ptr<Certificates> certificates) {
  absl::StatusOr<std::shared_ptr<const Plan>> plan = MakePlan(target, options, syntax);
  if (!plan.ok()) return plan.status();
  const auto maker = std::make_shared<ChannelMaker>();
  maker->plan_ = *std::move(plan);
  maker->arguments_ = std::make_shared<const grpc::ChannelArguments>(options.channel_arguments);
  maker->interceptors_ = options.interceptors;
  maker->credentials_ =
      options.credentials ? options.credentials : grpc::InsecureChannelCredentials();
  if (maker->plan_->security == Security::kTls) {
    auto opened = certificates ? std::move(certificates)
                               : Certificates::Open(*maker->plan_->settings.tls, options.timeout,
                                                    MakeTlsCredentials);
    if (!opened.ok()) return opened.status();
    maker->certificates_ = *std::move(opened);
    maker->credentials_ =
        std::static_pointer_cast<grpc::ChannelCredentials>(maker->certificates_->credentials());
  }
  if (options.call_credentials) {
    maker->credentials_ =
        grpc::CompositeChannelCredentials(maker->credentials_, options.call_credentials);
  }
  return maker;
}

grpc::ChannelArguments ChannelMaker::MakeArgumentsFor(std::shared_ptr<HandOff> hand_off) const {
  const DialTiming timing =
      plan_->supplies_sockets ? DialTiming::kHandOff : DialTiming::kGrpcAndWakeUps;
  grpc::ChannelArguments arguments =
      WithChanges(*arguments_, MakeSupervisedArguments(*plan_, timing));
  // The user's own mutator is owned by `arguments_`, so the lambda below keeps `arguments_` alive.
  auto* const users =
      static_cast<grpc_socket_mutator*>(FindPointer(*arguments_, GRPC_ARG_SOCKET_MUTATOR));
  arguments.SetSocketMutator(MakeSocketMutator(
      [hand_off = std::move(hand_off), kept = users != nullptr ? arguments_ : nullptr](int fd) {
        return hand_off->Mutate(fd, HasEarlyGoaway);
      },
      users));
  return arguments;
}

std::shared_ptr<const ChannelMaker> ChannelMaker::WithInterceptors(
    std::function<InterceptorFactories()> interceptors) const {
  const auto maker = std::make_shared<ChannelMaker>(*this);
  maker->interceptors_ = std::move(interceptors);
  return maker;
}

std::shared_ptr<grpc::Channel> ChannelMaker::MakeChannel(const grpc::ChannelArguments& arguments,
                                                         InterceptorFactories before,
                                                         InterceptorFactories after) const {
  return Create(plan_->supplies_sockets ? PlaceholderUri(*plan_) : OwnDialUri(*plan_), arguments,
                std::move(before), std::move(after));
}

std::shared_ptr<grpc::Channel> ChannelMaker::MakeProbeChannel(
    const std::string& uri, const std::function<bool(int)>& mutate) const {
  grpc::ChannelArguments arguments =
      WithChanges(*arguments_, MakeArguments(*plan_, DialTiming::kGrpcAndWakeUps));
  if (mutate) arguments.SetSocketMutator(MakeSocketMutator(mutate));
  return Create(uri, arguments, {}, {});
}

std::shared_ptr<grpc::Channel> ChannelMaker::Create(const std::string& uri,
                                                    const grpc::ChannelArguments& arguments,
                                                    InterceptorFactories before,
                                                    InterceptorFactories after) const {
  InterceptorFactories users;
  if (interceptors_) users = interceptors_();
  users.erase(std::remove(users.begin(), users.end(), nullptr), users.end());
  InterceptorFactories all = std::move(before);
  if (!users.empty()) {
    Append(all, GuardInterceptors(std::move(users)));
    Append(all, std::move(after));
  }
  if (certificates_) all.push_back(std::make_unique<KeepsAlive>(certificates_));
  return grpc::experimental::CreateCustomChannelWithInterceptors(uri, credentials_, arguments,
                                                                 std::move(all));
}

std::optional<Recipe> ChannelMaker::MakeRecipe() const {
  const std::optional<Arguments> arguments = RecipeArguments(*plan_);
  if (!arguments) return std::nullopt;
  return Recipe{OwnDialUri(*plan_), {arguments->begin(), arguments->end()}, plan_->settings.tls};
}

// Given a target or arguments that it cannot use, gRPC makes a channel that fails every call. The
// reason appears only in a call's status, so this makes a call.
absl::Status ChannelMaker::ExplainLameChannel() const {
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + absl::Seconds(1)));
  grpc::CompletionQueue queue;
  grpc::ByteBuffer message;
  grpc::Status status;
  const auto channel = grpc::CreateCustomChannel(
      OwnDialUri(*plan_), credentials_,
      WithChanges(*arguments_, MakeArguments(*plan_, DialTiming::kGrpcAndWakeUps)));
  const auto call =
      grpc::GenericStub(channel).PrepareUnaryCall(&context, "/redial/Lame", {nullptr, 0}, &queue);
  call->StartCall();
  call->Finish(&message, &status, &queue);
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  return absl::InvalidArgumentError(DescribeUnusableChannel(*plan_, status.error_message()));
}

std::shared_ptr<const TlsClient> ChannelMaker::GetTlsClient() const {
  if (certificates_) return certificates_->GetTlsClient();
  static const auto* const kWithoutRoots = new std::shared_ptr(TlsClient::Make(nullptr));
  return *kWithoutRoots;
}

}  // namespace redial::internal
