#include "connection/open.h"

#include <absl/strings/str_cat.h>
#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>

#include "connection/waiting_calls.h"
#include "options/arguments.h"
#include "runtime/process.h"
#include "target/text.h"

namespace redial::internal {
namespace {

// What gRPC cannot use it turns into a channel that fails every call, with the reason.
absl::Status ExplainLameChannel(const Plan& plan) {
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + absl::Seconds(1)));
  grpc::CompletionQueue queue;
  grpc::ByteBuffer message;
  grpc::Status status;
  const auto call = grpc::GenericStub(MakeChannel(plan, plan.route.uri))
                        .PrepareUnaryCall(&context, "/redial/Lame", {nullptr, 0}, &queue);
  call->StartCall();
  call->Finish(&message, &status, &queue);
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  const std::string config = FindString(plan.options.channel_arguments, GRPC_ARG_SERVICE_CONFIG)
                                 .value_or(plan.options.service_config);
  return absl::InvalidArgumentError(
      absl::StrCat("gRPC cannot make a channel to target \"", plan.target.text, "\"",
                   config.empty() ? " with these credentials and channel_arguments"
                                  : " with service_config \"" + Printable(config, 100) + "\"",
                   ": ", plan.Scrub(status.error_message())));
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Plan>> Prepare(std::string_view target,
                                                    const Options& options) {
  if (absl::Status status = StartRuntime(); !status.ok()) return status;
  return MakePlan({target.data(), target.size()}, options);
}

absl::StatusOr<Supervised> Assemble(const std::shared_ptr<const Plan>& plan, const Options& options,
                                    Time began, Supervisor::OnSettled on_settled) {
  try {
    const auto supervisor = std::make_shared<Supervisor>(
        plan, std::make_shared<EventLog>(options.log, options.on_event), began,
        std::move(on_settled));
    auto channel = MakeChannel(*plan, supervisor->uri(), MakeWaitingCallFactory(supervisor));
    if (channel->GetState(false) != GRPC_CHANNEL_IDLE) return ExplainLameChannel(*plan);
    return Supervised{std::move(channel), supervisor};
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError("interceptors threw an exception: " +
                                      Printable(error.what()));
  }
}

}  // namespace redial::internal
