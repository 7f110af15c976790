// Implements ChannelMaker::AskGrpc(), which tests one address with a temporary gRPC channel.
#include <grpcpp/channel.h>

#include "diagnosis/health_reply.h"
#include "grpc/channel_maker.h"
#include "grpc/compat/queue.h"
#include "grpc/health_stub.h"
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

  void OnMade(std::shared_ptr<grpc::Channel> channel) {
    channel_ = std::move(channel);
    if (!channel_)
      return Finish({Verdict::Kind::kFailed, "Options::interceptors threw an exception"});
    if (depth_ == Depth::kCall) Call();
    FollowState();
  }

 private:
  void Call() {
    call_ = MakeHealthStub(plan_, channel_)->Check([this](const HealthReply& reply) {
      const bool is_connected = channel_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY;
      NoteProbeCall(*plan_, reply, is_connected, seen_);
      seen_.grpc.kind == Verdict::Kind::kSilent ? Call() : Finish(seen_.grpc);
    });
  }

  void FollowState() {
    if (has_finished_) return;
    const grpc_connectivity_state state = channel_->GetState(/*try_to_connect=*/false);
    // Keep watching while the channel is connecting, or has not started to. IDLE after an earlier
    // watch is final: it means that the channel connected, and the connection has already ended.
    if (state == GRPC_CHANNEL_CONNECTING || (state == GRPC_CHANNEL_IDLE && !has_watched_)) {
      has_watched_ = true;
      return WatchChannel(*channel_, state, [weak = weak_from_this()] {
        if (const std::shared_ptr<GrpcProbe> self = weak.lock()) self->FollowState();
      });
    }
    if (depth_ == Depth::kConnect) {
      Finish(
          {state == GRPC_CHANNEL_READY ? Verdict::Kind::kConnected : Verdict::Kind::kFailed, ""});
    } else if (state == GRPC_CHANNEL_READY) {
      seen_.grpc.kind = Verdict::Kind::kConnected;
      seen_.health.kind = Health::Kind::kSilent;
    }
  }

  void Finish(Verdict verdict) {
    has_finished_ = true;
    seen_.grpc = std::move(verdict);
    Task{on_done_}();
  }

  const std::shared_ptr<const Plan> plan_;
  AddressObservation& seen_;
  const Depth depth_;
  const Task on_done_;
  std::shared_ptr<grpc::Channel> channel_;
  bool has_watched_ = false;
  bool has_finished_ = false;
  Job call_;
};

// Makes a probe's channel, or returns null if the user's interceptors throw.
std::shared_ptr<grpc::Channel> MakeForProbe(const ChannelMaker& maker, const std::string& uri,
                                            Depth depth, const std::function<bool(int)>& mutate) {
  try {
    std::shared_ptr<grpc::Channel> channel = maker.MakeProbeChannel(uri, mutate);
    // A Depth::kCall probe goes on to make a health-check RPC, so leave its channel idle. The RPC
    // then starts the connection, and if connecting fails, the RPC's status has gRPC's reason.
    channel->GetState(/*try_to_connect=*/depth == Depth::kConnect);
    return {channel.get(),
            [channel](grpc::Channel* /*unused*/) mutable { Retire(std::move(channel)); }};
  } catch (...) {
    return nullptr;
  }
}

}  // namespace

Job ChannelMaker::AskGrpc(AddressObservation* seen, Depth depth, std::function<bool(int)> mutate,
                          Task on_done) const {
  const auto probe = std::make_shared<GrpcProbe>(plan_, seen, depth, std::move(on_done));
  Workers::ForCalls().Run([self = shared_from_this(), uri = ProbeUri(*plan_, seen->address), depth,
                           mutate = std::move(mutate), weak = std::weak_ptr(probe)] {
    if (weak.expired()) return;
    Post([weak, channel = MakeForProbe(*self, uri, depth, mutate)]() mutable {
      if (const std::shared_ptr<GrpcProbe> alive = weak.lock()) alive->OnMade(std::move(channel));
    });
  });
  return probe;
}

}  // namespace redial::internal
