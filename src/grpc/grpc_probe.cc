// ChannelMaker::AskGrpc.
#include <absl/strings/strip.h>
#include <grpcpp/channel.h>

#include "grpc/channel_maker.h"
#include "grpc/health.h"
#include "grpc/queue.h"
#include "options/arguments.h"
#include "runtime/workers.h"

namespace redial::internal {
namespace {

class GrpcProbe : public std::enable_shared_from_this<GrpcProbe> {
 public:
  GrpcProbe(std::shared_ptr<const Plan> plan, AddressObservation* seen, Depth depth, Task on_done)
      : plan_(std::move(plan)), seen_(*seen), depth_(depth), on_done_(std::move(on_done)) {
    seen_.grpc = {Verdict::Kind::kSilent, ""};
    seen_.health = {};
  }
  GrpcProbe(const GrpcProbe&) = delete;
  GrpcProbe& operator=(const GrpcProbe&) = delete;
  ~GrpcProbe() {
    if (channel_) Retire(std::move(channel_));
  }

  void OnMade(std::shared_ptr<grpc::Channel> channel) {
    channel_ = std::move(channel);
    if (!channel_)
      return Finish({Verdict::Kind::kFailed, "Options::interceptors threw an exception"});
    OnState();
  }

 private:
  void OnState() {
    const grpc_connectivity_state state = channel_->GetState(/*try_to_connect=*/false);
    // Back in IDLE, it has connected and been hung up on.
    if (state == GRPC_CHANNEL_IDLE && watched_)
      return Finish({Verdict::Kind::kFailed, "Connection closed"});
    if (state == GRPC_CHANNEL_IDLE || state == GRPC_CHANNEL_CONNECTING) {
      watched_ = true;
      return WatchChannel(*channel_, state, [weak = weak_from_this()] {
        if (const std::shared_ptr<GrpcProbe> self = weak.lock()) self->OnState();
      });
    }
    if (state == GRPC_CHANNEL_READY) return OnConnected();
    if (depth_ == Depth::kConnect)
      return Finish({Verdict::Kind::kFailed, "gRPC failed to connect"});
    // On a channel that has failed, a call ends at once with gRPC's account of why.
    call_ = CheckHealth(plan_, channel_, [this](const Health& health) {
      if (channel_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY) return OnConnected();
      Finish(
          {Verdict::Kind::kFailed, std::string(absl::StripPrefix(health.text, "UNAVAILABLE: "))});
    });
  }

  void OnConnected() {
    seen_.grpc.kind = Verdict::Kind::kConnected;
    if (depth_ != Depth::kCall) return Finish(seen_.grpc);
    seen_.health.kind = Health::Kind::kSilent;
    call_ = CheckHealth(plan_, channel_, [this](const Health& health) {
      seen_.health = health;
      Finish(seen_.grpc);
    });
  }

  void Finish(Verdict verdict) {
    seen_.grpc = std::move(verdict);
    Task{on_done_}();
  }

  const std::shared_ptr<const Plan> plan_;
  AddressObservation& seen_;
  const Depth depth_;
  const Task on_done_;
  std::shared_ptr<grpc::Channel> channel_;
  bool watched_ = false;
  Job call_;
};

std::shared_ptr<grpc::Channel> MakeAndWake(const ChannelMaker& maker, const std::string& uri,
                                           const std::function<bool(int)>& mutate) {
  try {
    std::shared_ptr<grpc::Channel> channel = maker.MakeProbeChannel(uri, mutate);
    channel->GetState(/*try_to_connect=*/true);
    return channel;
  } catch (...) {
    return nullptr;
  }
}

}  // namespace

Job ChannelMaker::AskGrpc(AddressObservation* seen, Depth depth, std::function<bool(int)> mutate,
                          Task on_done) const {
  const auto probe = std::make_shared<GrpcProbe>(plan_, seen, depth, std::move(on_done));
  Workers::ForCalls().Run([self = shared_from_this(), uri = ProbeUri(*plan_, seen->address),
                           mutate = std::move(mutate), weak = std::weak_ptr(probe)] {
    if (weak.expired()) return;
    Post([weak, channel = MakeAndWake(*self, uri, mutate)]() mutable {
      if (const std::shared_ptr<GrpcProbe> alive = weak.lock())
        return alive->OnMade(std::move(channel));
      if (channel) Retire(std::move(channel));
    });
  });
  return probe;
}

}  // namespace redial::internal
