#include "net/dial.h"

namespace redial::internal {
namespace {

// A wake is lost on a gRPC that is still digesting its previous failure. So it is repeated, at
// doubling intervals from this one, until the socket is taken.
constexpr absl::Duration kFirstWakeInterval = absl::Milliseconds(1);

}  // namespace

Dial::Dial(World& world, Driver& driver, std::unique_ptr<Socket> socket, Time deadline,
           bool follows_silence, Time now)
    : driver_(driver),
      socket_(std::move(socket)),
      deadline_(deadline),
      state_before_(driver.State()),
      follows_silence_(follows_silence),
      wake_interval_(kFirstWakeInterval) {
  if (!socket_) {
    driver_.Wake(/*skip_backoff=*/!follows_silence);
    return;
  }
  if (state_before_ == ChannelState::kFailed) world.NoteFailed();
  socket_->Offer();
  Wake(now);
}

// A connection can come and begin to drain before it is seen. Calls may be under way on it.
Dial::~Dial() {
  if (!socket_ || socket_->fate() == Socket::Fate::kGivenUp) return;
  const ChannelState state = driver_.State();
  if (state == ChannelState::kConnecting || state == ChannelState::kFailed) socket_->ShutDown();
}

std::optional<Dial::Failure> Dial::Advance(Time now) {
  if (socket_) {
    if (const std::optional<Failure> failure = FollowSocket(now)) return failure;
  } else if (state_before_ == ChannelState::kFailed ? !follows_silence_
                                                    : driver_.State() == ChannelState::kFailed) {
    // gRPC reports only the first failure of a run. Later ones have to be presumed.
    if (now < deadline_) return Failure::kOther;
  }
  return now >= deadline_ ? std::optional(Failure::kSilent) : std::nullopt;
}

std::optional<Dial::Failure> Dial::FollowSocket(Time now) {
  const Socket::Fate fate = socket_->fate();
  if (fate == Socket::Fate::kClosedWordless) return Failure::kWordless;
  if (fate == Socket::Fate::kClosed || fate == Socket::Fate::kGivenUp) return Failure::kOther;
  // A channel that is idle again has connected and begun to drain, unseen. Woken, it gives this up.
  if (fate == Socket::Fate::kTaken && driver_.State() != ChannelState::kIdle) {
    wake_again_at_ = kNever;
  } else if (now >= wake_again_at_ || wake_again_at_ == kNever) {
    Wake(now);
  }
  return std::nullopt;
}

void Dial::Wake(Time now) {
  driver_.Wake(/*skip_backoff=*/true);
  wake_again_at_ = now + std::exchange(wake_interval_, 2 * wake_interval_);
}

}  // namespace redial::internal
