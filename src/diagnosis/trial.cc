#include "diagnosis/trial.h"

#include <exception>

#include <absl/strings/strip.h>
#include <grpcpp/channel.h>

#include "diagnosis/channels.h"
#include "runtime/grpc_queue.h"
#include "runtime/workers.h"

namespace redial::internal {

std::shared_ptr<Trial> Trial::Start(std::shared_ptr<const Plan> plan, AddressObservation* seen,
                                    Task on_done) {
  auto trial = std::make_shared<Trial>();
  trial->plan_ = plan;
  trial->seen_ = seen;
  trial->on_done_ = std::move(on_done);
  seen->grpc.kind = Verdict::Kind::kSilent;
  std::string uri = seen->address && !plan->route.proxy ? seen->address->ToUri() : plan->route.uri;
  Workers::ForCalls().Run(
      [plan = std::move(plan), uri = std::move(uri), weak = trial->weak_from_this()] {
        std::shared_ptr<grpc::Channel> channel;
        try {
          if (!weak.expired()) channel = MakeChannel(*plan, uri);
        } catch (...) {  // from Options::interceptors; reported below
        }
        Post([weak, channel = std::move(channel)] {
          const std::shared_ptr<Trial> self = weak.lock();
          if (!self) return;
          self->channel_ = channel;
          if (channel) return self->OnState();
          self->seen_->grpc = {Verdict::Kind::kFailed, "Options::interceptors threw an exception"};
          Task{self->on_done_}();
        });
      });
  return trial;
}

void Trial::OnState() {
  const grpc_connectivity_state state = channel_->GetState(/*try_to_connect=*/true);
  if (state == GRPC_CHANNEL_IDLE || state == GRPC_CHANNEL_CONNECTING) {
    WatchChannel(*channel_, state, [weak = weak_from_this()] {
      if (const std::shared_ptr<Trial> self = weak.lock()) self->OnState();
    });
    return;
  }
  const bool connected = state == GRPC_CHANNEL_READY;
  if (connected) seen_->grpc.kind = Verdict::Kind::kConnected;
  if (connected && !plan_->options.health_service) return Task{on_done_}();
  AskHealth(connected);
}

// On a channel that has failed, a call ends at once with gRPC's account of why.
void Trial::AskHealth(bool connected) {
  if (connected) seen_->health.kind = Health::Kind::kSilent;
  health_ = std::make_unique<HealthCheck>(plan_, channel_, [this, connected](const Health& health) {
    if (!connected && health.kind == Health::Kind::kFailed) {
      seen_->grpc = {Verdict::Kind::kFailed,
                     std::string(absl::StripPrefix(health.text, "UNAVAILABLE: "))};
    } else if (connected || health.kind != Health::Kind::kSilent) {
      seen_->grpc.kind = Verdict::Kind::kConnected;
      if (plan_->options.health_service) seen_->health = health;
    }
    Task{on_done_}();
  });
}

}  // namespace redial::internal
