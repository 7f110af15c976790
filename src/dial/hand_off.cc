#include "dial/hand_off.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>

#include "dial/dead_peer.h"
#include "dial/socket_calls.h"
#include "dial/tcp_dial.h"
#include "options/arguments.h"

namespace redial::internal {
namespace {

// How long to wait for a nearby server to accept. Even on loopback, connect() may not finish at
// once if the kernel steers packets to another core.
constexpr int kWaitForNearPeerMs = 20;

bool ConnectsAtOnce(TcpDial& dial) {
  pollfd writable{dial.fd(), POLLOUT, 0};
  if (!dial.Poll()) poll(&writable, 1, kWaitForNearPeerMs);
  return dial.Poll() == 0;
}

// Copies the channel's socket options, which gRPC has already set on its own socket `from`.
void CopyOptions(int from, int to) {
  for (const auto& [level, name] :
       {std::pair<int, int>(IPPROTO_TCP, TCP_NODELAY),
        std::pair<int, int>(IPPROTO_TCP, TCP_USER_TIMEOUT), std::pair<int, int>(IPPROTO_IP, IP_TOS),
        std::pair<int, int>(IPPROTO_IPV6, IPV6_TCLASS)}) {
    if (const int value = GetOption<int>(from, level, name); value != 0)
      SetOption(to, level, name, value);
  }
  // Setting SO_RCVBUF turns off the kernel's auto-tuning, so copy it only if it is not the default.
  // The kernel doubles the value that it is given, hence the halving.
  static const int kUsualBuffer = GetOption<int>(
      Fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)).get(), SOL_SOCKET, SO_RCVBUF);
  if (const int buffer = GetOption<int>(from, SOL_SOCKET, SO_RCVBUF);
      buffer != kUsualBuffer && kUsualBuffer != 0)
    SetOption(to, SOL_SOCKET, SO_RCVBUF, buffer / 2);
}

}  // namespace

std::string NowhereUri(int port) { return Address::FromIp("255.255.255.255", port)->ToUri(); }

// The placeholder is the channel's nominal target; gRPC really uses the socket that redial hands
// it. But an old gRPC reports the placeholder as a call's peer, so use the real address if it is
// known.
std::string PlaceholderUri(const Plan& plan) {
  const std::vector<Address>& own = plan.route.addresses;
  if (!own.empty() && (own[0].family() == AF_INET || GrpcDialsIpv6())) return own[0].ToUri();
  return NowhereUri(plan.target.port);
}

HandOff::HandOff(const Plan& plan)
    : supplies_sockets_(plan.supplies_sockets),
      has_retry_policy_(plan.has_retry_policy),
      is_direct_(!plan.route.needs_own_socket()),
      sockets_(
          std::make_shared<ChannelSockets>(plan.settings.dead_peer_timeout, PingTimeout(plan))) {}

bool HandOff::Mutate(int fd, bool (*has_goaway)(int fd), const std::function<bool()>& is_current) {
  const MutexLock lock(mutex_);
  if (supplies_sockets_) SettleLastHandshake();
  if (ended_) return false;
  if (supplies_sockets_) {
    if (has_retry_policy_ && offer_ < 0 && !asked_ && taken_address_) AwaitReplacement();
    if (is_current && !is_current()) return false;
    sent_away_ = offer_ >= 0 && (sent_away_ || has_goaway(offer_));
    // If the server has already sent a GOAWAY on the offered socket, shut the socket down, which
    // makes redial's current connection attempt fail.
    if (sent_away_) shutdown(offer_, SHUT_RDWR);
    if (offer_ >= 0) CopyOptions(fd, offer_);
    asked_ = offer_ < 0 || sent_away_ || dup3(offer_, fd, O_CLOEXEC) != fd;
    if (asked_) {
      if (on_refused_) on_refused_();
      return false;
    }
    taken_ = std::exchange(offer_, -1);
    taken_address_ = offered_address_;
  }
  sockets_->Add(fd);
  return true;
}

void HandOff::Refuse() {
  const MutexLock lock(mutex_);
  if (!supplies_sockets_) return;
  SettleLastHandshake();
  asked_ = true;
  if (on_refused_) on_refused_();
}

// Called when gRPC asks for a new socket, which shows that the handshake on the previous one is
// over. After a failed handshake, gRPC normally stays in its long backoff until redial has recorded
// the failure and told it to dial again. But if redial's last request to dial reached gRPC during
// that handshake, gRPC dials again at once. With no outcome on record, the socket may have carried
// calls, unless the peer never spoke on it.
void HandOff::SettleLastHandshake() {
  if (taken_ >= 0) sockets_->NoteFailureIfWordless(taken_);
  if (sockets_->has_unproven()) sockets_->NoteUse();
}

// Called when gRPC has lost its connection and dials again before redial has a socket ready. Asks
// redial to connect, and waits briefly for Offer() to supply the socket. Without a socket, Mutate()
// must make gRPC's dial fail. A call with a retry policy would then use up one retry, and sit
// through the delay before its next retry. A nearby server accepts quickly enough to avoid that.
void HandOff::AwaitReplacement() {
  if (OnLoop() || !on_refused_) return;
  asked_ = true;
  on_refused_();
  const Time deadline = Now() + absl::Milliseconds(kWaitForNearPeerMs);
  while (offer_ < 0 && offered_.WaitUntil(mutex_, deadline)) {
  }
}

void HandOff::Offer(int fd, const Address& address) {
  const MutexLock lock(mutex_);
  offer_ = fd;
  offered_address_ = address;
  sent_away_ = false;
  offered_.SignalAll();
}

void HandOff::Withdraw() {
  const MutexLock lock(mutex_);
  if (taken_ >= 0) sockets_->NoteFailureIfWordless(taken_);
  offer_ = taken_ = -1;
}

void HandOff::RenewOffer() {
  MutexLock lock(mutex_);
  if (offer_ < 0 || !is_direct_ || !PeerMayHaveSpoken(offer_)) return;
  TcpDial dial(offered_address_, /*tests_port_only=*/false);
  lock.Unlock();
  if (!ConnectsAtOnce(dial)) return;
  lock.Lock();
  if (offer_ >= 0 && offered_address_ == dial.address()) dup3(dial.fd(), offer_, O_CLOEXEC);
}

bool HandOff::IsOnOffer() {
  const MutexLock lock(mutex_);
  return offer_ >= 0;
}

bool HandOff::OfferWasSentAway() {
  const MutexLock lock(mutex_);
  return sent_away_;
}

bool HandOff::WasAsked() {
  const MutexLock lock(mutex_);
  return asked_;
}

std::optional<Address> HandOff::LatestAddress() {
  const MutexLock lock(mutex_);
  return taken_address_;
}

void HandOff::Listen(Task on_refused) {
  const MutexLock lock(mutex_);
  on_refused_ = std::move(on_refused);
}

void HandOff::End() {
  const MutexLock lock(mutex_);
  ended_ = true;
}

}  // namespace redial::internal
