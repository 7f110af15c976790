#include "connection/link.h"

#include <grpcpp/channel.h>

#include "channel/arguments.h"
#include "channel/state_watch.h"
#include "connection/call_gate.h"
#include "connection/live_world.h"
#include "probe/listeners.h"
#include "route/text.h"
#include "runtime/grpc_queue.h"
#include "runtime/process.h"

namespace redial::internal {
namespace {

// What the user's pointers to the channel really own. redial's own calls hold the channel and not
// this, so they cannot keep an abandoned connection alive.
struct Ownership {
  static void End(Ownership* ownership) {
    if (Forked()) return;  // gRPC's threads are not there to take the channel down
    const std::unique_ptr<Ownership> ended(ownership);
    ended->link->Close();
    if (ended->channel->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_CONNECTING) return;
    Post([channel = std::move(ended->channel)]() mutable { Retire(std::move(channel)); });
  }

  std::shared_ptr<Link> link;
  std::shared_ptr<grpc::Channel> channel;
};

}  // namespace

Link::Link(std::shared_ptr<const ChannelMaker> maker, const Options& options, Time began)
    : maker_(std::move(maker)),
      began_(began),
      has_on_connect_(options.on_connect != nullptr),
      state_(plan().target.text, began),
      log_(options.log, options.on_event),
      on_connect_(options.on_connect) {}

Link::~Link() = default;

absl::StatusOr<std::shared_ptr<grpc::Channel>> Link::MakeChannel() try {
  if (plan().steerable) responder_ = Responder::Make();
  if (responder_) responder_port_ = responder_->KeepPort();
  const std::shared_ptr<grpc::Channel> channel =
      maker_->MakeChannel(responder_ ? responder_->Uri(plan().target.port) : UnsteeredUri(plan()),
                          responder_ != nullptr, MakeFirstInterceptors(), MakeCallExplainer());
  if (channel->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_IDLE)
    return maker_->ExplainLameChannel();
  const std::shared_ptr<Ownership> ownership(new Ownership{shared_from_this(), channel},
                                             Ownership::End);
  const std::shared_ptr<grpc::Channel> user_channel(ownership, channel.get());
  channel_ = channel;
  user_channel_ = user_channel;
  return user_channel;
} catch (const std::exception& error) {
  return absl::InvalidArgumentError("interceptors threw an exception: " + Printable(error.what()));
} catch (...) {
  return absl::InvalidArgumentError("interceptors threw an exception");
}

InterceptorFactories Link::MakeFirstInterceptors() {
  InterceptorFactories factories = MakeCallGate(shared_from_this());
  if (!responder_ || !AddressCheck::IsNeeded(plan())) return factories;
  address_check_.emplace([weak = weak_from_this()](const Address& address, auto decide) {
    // The news of the break that led to this connection may still be on its way.
    AfterCompletions([weak, address, decide = std::move(decide)] {
      const std::shared_ptr<Link> self = weak.lock();
      if (self && self->world_) return self->world_->CheckAddress(address, decide);
      decide(self && self->peer_ == address);
    });
  });
  factories.push_back(address_check_->MakeFactory());
  return factories;
}

void Link::Start() {
  Dispatch([self = shared_from_this()] {
    self->world_ = std::make_unique<LiveWorld>(*self);
    self->world_->Start();
  });
}

void Link::BeginClose() {
  if (Forked()) return;
  const std::lock_guard lock(announcing_);
  if (!state_.Close()) return;
  Task close = [self = shared_from_this()] {
    if (self->world_) std::exchange(self->world_, nullptr)->Close();
  };
  // Calls that are under way go on, so the check still needs the news of an earlier break.
  address_check_ ? AfterCompletions(std::move(close)) : Post(std::move(close));
}

void Link::Close(Time began) {
  if (Forked()) return;
  BeginClose();
  on_connect_.Close();
  log_.Close(began);
}

Diagnosis Link::diagnosis() const {
  const Report report = state_.report();
  Diagnosis diagnosis = state_.ToDiagnosis(report);
  if (report.ready && report.peer && diagnosis.warning.empty())
    diagnosis.warning = SharedPortWarning(*report.peer);
  return diagnosis;
}

Connection::Counters Link::counters() const {
  const Report report = state_.report();
  const absl::Duration present = report.is_outage ? Now() - report.began : absl::ZeroDuration();
  return {report.total_attempts,          report.connections, report.outages,
          report.past_downtime + present, calls_waited,       calls_failed_waiting};
}

void Link::Hold(Waiter waiter) {
  Post([self = shared_from_this(), waiter = std::move(waiter)]() mutable {
    self->world_ ? self->world_->Hold(std::move(waiter))
                 : Workers::ForCalls().Run(std::move(waiter.release));
  });
}

void Link::Forget(uint64_t ticket) {
  Post([self = shared_from_this(), ticket] {
    if (self->world_) self->world_->Forget(ticket);
  });
}

void Link::AwaitLoss(Waiter waiter, int64_t disconnections, bool needs_cause) {
  Post([self = shared_from_this(), waiter = std::move(waiter), disconnections,
        needs_cause]() mutable {
    if (!self->world_) return Workers::ForCalls().Run(std::move(waiter.release));
    self->world_->AwaitLoss(std::move(waiter), disconnections, needs_cause);
  });
}

}  // namespace redial::internal
