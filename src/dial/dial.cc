#include "dial/dial.h"

namespace redial::internal {
namespace {

// redial connects a socket, and then "wakes" the channel: it tells gRPC to connect now. gRPC then
// takes redial's socket through the socket mutator. But gRPC ignores a wake-up while it is still
// handling its previous failure. So redial repeats the wake-up until gRPC has taken the socket, at
// intervals that double from this value.
constexpr absl::Duration kFirstWakeInterval = absl::Milliseconds(1);
// Used instead of kFirstWakeInterval for a channel that has never dialled. Such a channel obeys the
// first request to connect, so a repeat is seldom needed. Frequent repeats would only take CPU time
// away from the handshake.
//
// This interval is also used when gRPC opens its own sockets. There, a repeat that reached gRPC
// after a failed handshake would make gRPC connect to the server a second time. A long interval
// gives redial time to see that the channel has left kIdle, and so to cancel the repeat.
constexpr absl::Duration kWakeNewChannelAgainAfter = absl::Milliseconds(50);

}  // namespace

Dial::Dial(World& world, Driver& driver, std::unique_ptr<Socket> socket, Time deadline,
           Previous previous, Time now)
    : world_(world),
      driver_(driver),
      socket_(std::move(socket)),
      deadline_(deadline),
      follows_silence_(previous == Previous::kTimedOut),
      wake_interval_(previous == Previous::kNone || !socket_ ? kWakeNewChannelAgainAfter
                                                             : kFirstWakeInterval) {
  Begin(now);
}

void Dial::Begin(Time now) {
  if (!driver_.IsClearToConnect()) {
    wake_again_at_ = now + kFirstWakeInterval;
    return;
  }
  wake_again_at_ = kNever;
  state_before_ = driver_.State();
  if (!socket_) return Wake(now, /*skip_backoff=*/!follows_silence_);
  if (state_before_ == ChannelState::kFailed) world_.NoteFailed();
  socket_->Offer();
  Wake(now);
}

// Aborts the handshake by shutting the socket down, but only if the channel's state shows that the
// handshake has not succeeded. The state has to be tested because gRPC can connect and receive a
// GOAWAY before we notice. The channel then reads as idle, although calls may still be running on
// the draining connection.
Dial::~Dial() {
  if (!socket_ || socket_->fate() == Socket::Fate::kGivenUp) return;
  const ChannelState state = driver_.State();
  if (state == ChannelState::kConnecting || state == ChannelState::kFailed) socket_->ShutDown();
}

std::optional<Dial::Failure> Dial::Advance(Time now) {
  if (!state_before_) Begin(now);
  if (state_before_) {
    const std::optional<Failure> failure = socket_ ? FollowSocket(now) : FollowChannel(now);
    if (failure) return failure;
  }
  return now >= deadline_ ? std::optional(Failure::kSilent) : std::nullopt;
}

std::optional<Dial::Failure> Dial::FollowSocket(Time now) {
  const Socket::Fate fate = socket_->fate();
  const ChannelState state = driver_.State();
  if (fate != Socket::Fate::kOnOffer && state == ChannelState::kFailed &&
      state_before_ != ChannelState::kFailed)
    has_seen_failure_ = true;
  if (fate == Socket::Fate::kClosedWordless) return Failure::kWordless;
  if (fate == Socket::Fate::kClosedUnused) return Failure::kOther;
  if (fate == Socket::Fate::kSentAway || fate == Socket::Fate::kGivenUp)
    return Failure::kCameAndWent;
  if (fate == Socket::Fate::kClosed) {
    // A handshake that fails leaves the channel failed, and a connection that ends leaves it idle.
    if (has_seen_failure_ || state == ChannelState::kFailed) return Failure::kOther;
    if (state == ChannelState::kIdle) return Failure::kCameAndWent;
    wake_again_at_ = kNever;
    return std::nullopt;
  }
  // Keep telling the channel to connect until gRPC has taken our socket for its handshake.
  if (fate == Socket::Fate::kTaken && state != ChannelState::kIdle) {
    wake_again_at_ = kNever;
  } else {
    // We also get here if gRPC took the socket but the channel is idle again. The server has then
    // sent a GOAWAY, so the socket is of no use for new calls and this dial should fail. Wake()
    // brings that about: gRPC asks for another socket, and the fate becomes kGivenUp.
    WakeIfDue(now);
  }
  return std::nullopt;
}

// Used when gRPC opens its own socket, so that only the channel's state can show a failure.
std::optional<Dial::Failure> Dial::FollowChannel(Time now) {
  const ChannelState state = driver_.State();
  // A channel that was already kFailed stays kFailed until it connects, and shows no new failure.
  // For such a channel we guess from the previous dial:
  // - If that dial timed out (`follows_silence_`), the handshake may just be slow. Wait for the
  //   deadline.
  // - Otherwise report a failure at once. If the guess is wrong, the caller will still see the
  //   channel become ready.
  const bool has_failed =
      state_before_ == ChannelState::kFailed ? !follows_silence_ : state == ChannelState::kFailed;
  if (has_failed && now < deadline_) return Failure::kOther;
  // A channel that is idle may have connected, and lost that connection, before we looked. It would
  // then stay idle until the deadline, so tell it to connect again.
  if (state != ChannelState::kIdle) {
    wake_again_at_ = kNever;
  } else {
    WakeIfDue(now);
  }
  return std::nullopt;
}

// Tells the channel to connect, unless a repeat of that request is scheduled for later.
void Dial::WakeIfDue(Time now) {
  if (now >= wake_again_at_ || wake_again_at_ == kNever) Wake(now);
}

void Dial::Wake(Time now, bool skip_backoff) {
  driver_.Wake(skip_backoff);
  wake_again_at_ = now + std::exchange(wake_interval_, 2 * wake_interval_);
}

}  // namespace redial::internal
