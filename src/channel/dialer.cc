#include "channel/dialer.h"

#include <cmath>

#include <grpcpp/channel.h>

#include "channel/arguments.h"
#include "runtime/workers.h"

namespace redial::internal {
namespace {

class UnsteeredDialer : public Dialer {
 public:
  using Dialer::Dialer;

  void Dial(const std::optional<Address>& address, bool patient) override {
    knocked_ = address;
    const bool had_failed = State() == GRPC_CHANNEL_TRANSIENT_FAILURE;
    Wake(/*skip_backoff=*/!patient);
    began_ = Now();
    // gRPC reports only the first failure of a run. Later ones have to be presumed.
    if (had_failed && !patient) return Fail();
    limit_.Set(Now() + plan_.options.attempt_timeout, [this] { Fail(); });
  }

  void Park() override {
    began_.reset();
    limit_.Cancel();
  }

 private:
  void OnReady() override {
    Park();
    const std::vector<Address>& all = plan_.route.addresses;
    Accept(all.size() == 1 ? all[0] : std::exchange(knocked_, std::nullopt));
  }

  void OnNotReady(grpc_connectivity_state state) override {
    if (began_ && state != GRPC_CHANNEL_CONNECTING) Fail();
  }

  void Fail() {
    const bool silent = Now() - *began_ >= Allowance(0);
    Park();
    ReportFailure(silent);
  }

  std::optional<Address> knocked_;
  std::optional<Time> began_;  // set while dialling
  Timer limit_;
};

}  // namespace

Dialer::Dialer(const Plan& plan, std::weak_ptr<grpc::Channel> channel, Listener listener)
    : plan_(plan), channel_(std::move(channel)), listener_(std::move(listener)) {
  const auto on_disconnected = [this] {
    if (std::exchange(accepted_, false)) listener_.on_disconnected();
  };
  watch_ = std::make_shared<StateWatch>(
      channel_, StateWatch::Listener{[this] { OnReady(); }, on_disconnected,
                                     [this](grpc_connectivity_state state) { OnNotReady(state); }});
}

void Dialer::Accept(const std::optional<Address>& peer) {
  accepted_ = true;
  call_has_arrived_ = false;
  listener_.on_connected(peer);
}

absl::Duration Dialer::Allowance(int silent_dials) const {
  constexpr double kGrowth = 1.6;
  constexpr double kLeastAfterJitter = 0.8;
  constexpr double kLeastAfterRounding = 0.95;
  const double grown =
      kLeastAfterJitter * std::min<double>(std::pow(kGrowth, silent_dials), kSlowHandshakeFactor);
  return plan_.options.attempt_timeout * kLeastAfterRounding * std::max(grown, 1.0);
}

grpc_connectivity_state Dialer::State() const {
  const std::shared_ptr<grpc::Channel> channel = channel_.lock();
  return channel ? channel->GetState(/*try_to_connect=*/false) : GRPC_CHANNEL_SHUTDOWN;
}

void Dialer::Wake(bool skip_backoff) const {
  Task wake = [weak = channel_, skip_backoff] {
    const std::shared_ptr<grpc::Channel> channel = weak.lock();
    if (channel && channel->GetState(/*try_to_connect=*/true) == GRPC_CHANNEL_TRANSIENT_FAILURE &&
        skip_backoff) {
      grpc::experimental::ChannelResetConnectionBackoff(channel.get());
    }
  };
  // gRPC may load every root certificate before it returns.
  plan_.security == Security::kPlaintext ? wake() : Workers::ForCalls().Run(std::move(wake));
}

std::unique_ptr<Dialer> MakeUnsteeredDialer(const Plan& plan, std::weak_ptr<grpc::Channel> channel,
                                            Dialer::Listener listener) {
  return std::make_unique<UnsteeredDialer>(plan, std::move(channel), std::move(listener));
}

}  // namespace redial::internal
