#include "grpc/connection_state.h"

#include <grpcpp/channel.h>

#include "grpc/call_gate.h"
#include "grpc/channel_driver.h"
#include "grpc/queue.h"
#include "route/text.h"
#include "runtime/process.h"

namespace redial::internal {
namespace {

// What the user's pointers to the channel really own. redial's own calls hold the channel and not
// this, so they cannot keep an abandoned connection alive.
struct Ownership {
  static void End(Ownership* ownership) {
    if (Forked()) return;  // gRPC's threads are not there to take the channel down
    const std::unique_ptr<Ownership> ended(ownership);
    ended->state->Close();
    if (ended->channel->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_CONNECTING)
      Retire(std::move(ended->channel));
  }

  std::shared_ptr<ConnectionState> state;
  std::shared_ptr<grpc::Channel> channel;
};

}  // namespace

ConnectionState::ConnectionState(std::shared_ptr<const ChannelMaker> maker, const Options& options,
                                 Time began)
    : maker_(std::move(maker)),
      supervision_(
          std::make_shared<Supervision>(maker_->plan(), options.log, options.on_event, began)),
      calls_(std::make_shared<CallList>(supervision_, plan().hands_off)),
      on_connect_(BindOnConnect(options.on_connect)) {}

OnConnectRunner::Function ConnectionState::BindOnConnect(decltype(Options::on_connect) function) {
  if (!function) return nullptr;
  return [function = std::move(function), channel = user_channel_] {
    const std::shared_ptr<grpc::Channel> held = channel->lock();
    return held ? function(held) : absl::CancelledError("the connection is closed");
  };
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> ConnectionState::MakeChannel() try {
  const std::shared_ptr<grpc::Channel> channel = maker_->MakeChannel(
      supervision_->hand_off(), MakeCallGate(shared_from_this()), MakeCallExplainer());
  if (channel->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_IDLE)
    return maker_->ExplainLameChannel();
  const std::shared_ptr<Ownership> ownership(new Ownership{shared_from_this(), channel},
                                             Ownership::End);
  const std::shared_ptr<grpc::Channel> user_channel(ownership, channel.get());
  channel_ = channel;
  *user_channel_ = user_channel;
  calls_->SetChannel(channel);
  return user_channel;
} catch (const std::exception& error) {
  return absl::InvalidArgumentError("interceptors threw an exception: " + Printable(error.what()));
} catch (...) {
  return absl::InvalidArgumentError("interceptors threw an exception");
}

void ConnectionState::Start() {
  // Through `on_report`, the supervisor keeps what the driver refers to alive.
  supervision_->Start(
      {std::make_shared<ChannelDriver>(maker_->plan(), channel_, *calls_, on_connect_), maker_,
       maker_->certificates(),
       [self = shared_from_this()](const Report& report) { self->calls_->OnReport(report); }});
}

void ConnectionState::BeginClose() {
  if (Forked()) return;
  const PublishedState& state = published();
  supervision_->BeginClose();
  calls_->OnReport(state.report());
}

void ConnectionState::Close(Time began) {
  if (Forked()) return;
  BeginClose();
  on_connect_.Close();
  supervision_->FinishClose(began);
}

const PublishedState& ConnectionState::published() const {
  if (!Forked() && StateOf(channel_) == ChannelState::kReady) supervision_->CatchUp();
  return supervision_->state();
}

Diagnosis ConnectionState::diagnosis() const {
  published();
  return supervision_->diagnosis();
}

Connection::Counters ConnectionState::counters() const {
  const Report report = published().report();
  const absl::Duration present = report.is_outage ? Now() - report.began : absl::ZeroDuration();
  return {report.total_attempts,          report.connections,     report.outages,
          report.past_downtime + present, calls_->calls_waited(), calls_->calls_failed_waiting()};
}

Diagnosis ConnectionState::Failure() const {
  const PublishedState& state = supervision_->state();
  return state.ToFailure(state.report());
}

}  // namespace redial::internal
