#include "dial/channel_sockets.h"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include <algorithm>
#include <tuple>

#include "dial/dead_peer.h"
#include "dial/socket_calls.h"

namespace redial::internal {
namespace {

constexpr absl::Duration kTryToCutAgainAfter = absl::Seconds(1);
// A server sends a GOAWAY shortly before it closes a connection that has reached its maximum age.
// The close itself may be a TCP reset, and so does not show that it was planned. We therefore take
// any data that arrived within this time before the close to be a GOAWAY.
constexpr absl::Duration kGoawayComesWithin = absl::Seconds(1);

constexpr int kLooksPerPing = 6;
constexpr absl::Duration kLookAtTrafficAtMostEvery = absl::Milliseconds(10);

// Returns the inode of `fd`, or zero if `fd` is not a socket.
ino_t InodeOf(int fd) {
  struct stat status {};
  return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

}  // namespace

ChannelSockets::ChannelSockets(absl::Duration dead_peer_timeout, absl::Duration ping_timeout)
    : dead_peer_timeout_(dead_peer_timeout), ping_timeout_(ping_timeout) {}

// gRPC may close `fd` at any time, and its number may be reused. So callers query `fd` first and
// call this afterwards: if it returns true, the query reached the right socket.
bool ChannelSockets::Entry::IsOpen() const { return InodeOf(fd) == inode; }

void ChannelSockets::Add(int fd) {
  if (dead_peer_timeout_ != absl::InfiniteDuration()) EnableTcpKeepalive(fd, dead_peer_timeout_);
  const MutexLock lock(mutex_);
  ForgetClosed();
  open_.push_back({++latest_, fd, InodeOf(fd), /*used=*/false, {ping_timeout_, Now()}});
  unproven_ = true;
  // NoteUse() normally starts the checks for dead peers, when the channel's state shows that it has
  // connected. But under a load-balancing policy only the first socket changes that state, so
  // NoteUse() may never be called for this socket. Start the checks here in that case.
  if (times_used_ > 0 && !next_check_) CheckPeersAfter(dead_peer_timeout_);
}

void ChannelSockets::NoteUse() {
  const MutexLock lock(mutex_);
  ++times_used_;
  unproven_ = false;
  for (Entry& entry : open_) entry.used = true;
  if (FindLatest() == nullptr)
    last_closed_ = {latest_, last_closed_ ? last_closed_->traffic : Traffic::kNone};
  if (!next_check_) CheckPeersAfter(dead_peer_timeout_);
}

void ChannelSockets::NoteFailure() {
  const MutexLock lock(mutex_);
  unproven_ = false;
}

void ChannelSockets::NoteFailureIfWordless(int own_fd) {
  const MutexLock lock(mutex_);
  // Cut() makes the kernel forget whether the peer had spoken.
  if (!unproven_ || last_dead_ == latest_.load()) return;
  if ((PollNow(own_fd, POLLRDHUP) & POLLRDHUP) != 0 && !PeerMayHaveSpoken(own_fd))
    unproven_ = false;
}

void ChannelSockets::NoteAnswer(int64_t first) {
  const int64_t last = latest();
  latest_of_last_answer_.store(last, std::memory_order_relaxed);
  if (first > earliest_of_last_answer_) earliest_of_last_answer_ = std::min(first, last);
}

World::Ending ChannelSockets::LatestEnding() const {
  const int64_t number = latest();
  if (number == kNoSocket) return {};
  return {/*answered=*/latest_of_last_answer_ == number, /*broke=*/last_broken_ == number};
}

void ChannelSockets::NoteCutCall() {
  if (const int64_t number = latest(); AnyHasEnded(number)) last_broken_ = number;
}

std::optional<Loss> ChannelSockets::FindLoss(int64_t first, BreakText text, bool channel_is_ready) {
  // FindHeldUp() searches the open sockets, and FindEnded() the ended ones. Call them in that
  // order, so that a socket which gRPC closes between the two calls is not missed.
  const auto held_up = text == BreakText::kTimeout ? FindHeldUp(first) : std::nullopt;
  const auto ended = FindEnded(first);
  const bool was_sent_away = text == BreakText::kGoaway && (latest() > first || !channel_is_ready);
  if (!held_up && !ended && !was_sent_away) return std::nullopt;
  const MutexLock lock(mutex_);
  return Loss{last_dead_ >= first, ended.value_or(held_up.value_or(Traffic::kNone))};
}

bool ChannelSockets::LatestHasEnded() {
  const MutexLock lock(mutex_);
  const Entry* entry = FindLatest();
  return entry != nullptr && (PollNow(entry->fd, POLLRDHUP) & POLLRDHUP) != 0 && entry->IsOpen();
}

bool ChannelSockets::has_unproven() {
  const MutexLock lock(mutex_);
  return unproven_;
}

bool ChannelSockets::UnprovenPeerHasSpoken() {
  const MutexLock lock(mutex_);
  const Entry* entry = FindLatest();
  return unproven_ && (entry == nullptr || PeerMayHaveSpoken(entry->fd) || !entry->IsOpen());
}

bool ChannelSockets::MayHaveSentOnUnproven() {
  const MutexLock lock(mutex_);
  const Entry* entry = FindLatest();
  return unproven_ && (entry == nullptr || MayHaveSentBytes(entry->fd) || !entry->IsOpen());
}

bool ChannelSockets::NoteWrite(int64_t& first) {
  if (first == kNoSocket) first = latest();
  // gRPC does not say which socket took the first write, so any socket up to `first` may have. If a
  // newer socket exists and all of those have closed, gRPC may have restarted the stream.
  return first == latest() || AnyUsedIsOpenUpTo(first);
}

bool ChannelSockets::AnyUsedIsOpen() { return AnyUsedIsOpenUpTo(latest()); }

bool ChannelSockets::AnyUsedHasPeer() { return AnyUsedIsOpenUpTo(latest(), POLLHUP | POLLRDHUP); }

bool ChannelSockets::AnyUsedIsOpenUpTo(int64_t last, int ending_events) {
  const MutexLock lock(mutex_);
  ForgetClosed();
  // An open descriptor does not prove that the connection is still open, so poll the socket too.
  // Old gRPC releases shut a socket down but do not close its descriptor while the program still
  // holds a call object that used the socket.
  return std::any_of(open_.begin(), open_.end(), [&](const Entry& entry) {
    return entry.number <= last && entry.used &&
           (PollNow(entry.fd, POLLRDHUP) & ending_events) == 0;
  });
}

std::optional<Traffic> ChannelSockets::FindEnded(int64_t first) {
  const MutexLock lock(mutex_);
  for (const Entry& entry : open_) {
    const bool may_be_used = entry.used || (unproven_ && entry.number == latest_);
    if (entry.number >= first && may_be_used && (PollNow(entry.fd, POLLRDHUP) & POLLRDHUP) != 0)
      return entry.record.traffic();
  }
  ForgetClosed();
  if (last_closed_ && last_closed_->number >= first) return last_closed_->traffic;
  if (unproven_ && FindLatest() == nullptr && latest() >= first) return Traffic::kNone;
  return std::nullopt;
}

std::optional<Traffic> ChannelSockets::FindHeldUp(int64_t first) {
  const MutexLock lock(mutex_);
  for (const Entry& entry : open_) {
    if (entry.number < first || !entry.used) continue;
    const std::optional<PeerActivity> peer = ReadPeerActivity(entry.fd);
    if (peer && entry.record.MayHaveHeldUpPing(*peer, Now())) return entry.record.traffic();
  }
  return std::nullopt;
}

std::optional<Address> ChannelSockets::Peer() {
  const MutexLock lock(mutex_);
  for (auto entry = open_.rbegin(); entry != open_.rend(); ++entry) {
    sockaddr_storage peer{};
    socklen_t size = sizeof(peer);
    if (getpeername(entry->fd, reinterpret_cast<sockaddr*>(&peer), &size) == 0 && entry->IsOpen())
      return Address(reinterpret_cast<sockaddr*>(&peer), size);
  }
  return std::nullopt;
}

void ChannelSockets::WatchLatest(FdWatch& watch, Task on_end) {
  const MutexLock lock(mutex_);
  const Entry* latest = FindLatest();
  if (latest == nullptr || !latest->IsOpen()) return;
  watch.Set(latest->fd, EPOLLRDHUP | EPOLLONESHOT,
            [self = shared_from_this(), entry = *latest, on_end = std::move(on_end)] {
              const std::optional<PeerActivity> peer = ReadPeerActivity(entry.fd);
              const bool gave_notice = peer && peer->since_data <= kGoawayComesWithin;
              if (!gave_notice && entry.IsOpen()) self->last_broken_ = entry.number;
              on_end();
            });
}

void ChannelSockets::ForgetClosed() {
  for (auto entry = open_.begin(); entry != open_.end();) {
    if (entry->IsOpen()) {
      ++entry;
      continue;
    }
    if (entry->used) {
      const int64_t before = last_closed_ ? last_closed_->number : kNoSocket;
      last_closed_ = {std::max(before, entry->number), entry->record.traffic()};
    }
    entry = open_.erase(entry);
  }
}

const ChannelSockets::Entry* ChannelSockets::FindLatest() {
  return !open_.empty() && open_.back().number == latest_ ? &open_.back() : nullptr;
}

void ChannelSockets::CheckPeersAfter(absl::Duration delay) {
  next_check_.reset();
  if (!open_.empty())
    delay = std::min(delay, std::max(ping_timeout_ / kLooksPerPing, kLookAtTrafficAtMostEvery));
  if (delay == absl::InfiniteDuration()) return;
  next_check_ = RunAt(Now() + delay, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->CheckPeers();
  });
}

void ChannelSockets::CheckPeers() {
  const MutexLock lock(mutex_);
  ForgetClosed();
  absl::Duration soonest = absl::InfiniteDuration();
  for (Entry& entry : open_) {
    const std::optional<PeerActivity> peer = ReadPeerActivity(entry.fd);
    // Without TCP_INFO, EnableTcpKeepalive() has told the kernel to end a dead connection by
    // itself.
    if (!peer) continue;
    entry.record.Note(*peer, Now());
    absl::Duration left = TimeUntilDead(*peer, dead_peer_timeout_);
    if (left == absl::ZeroDuration()) left = Cut(entry) ? dead_peer_timeout_ : kTryToCutAgainAfter;
    soonest = std::min(soonest, left);
  }
  CheckPeersAfter(soonest);
}

// Breaks the connection, so that gRPC reads the end of the stream. Returns false if the socket
// could not be reached. Works on a duplicate of the descriptor, because gRPC may close the original
// at any time and its number may be reused.
bool ChannelSockets::Cut(const Entry& entry) {
  const Fd copy(fcntl(entry.fd, F_DUPFD_CLOEXEC, 0));
  if (!copy || InodeOf(copy.get()) != entry.inode) return false;
  // The connection has already ended, and gRPC has yet to notice.
  if ((PollNow(copy.get(), POLLRDHUP) & POLLRDHUP) != 0) return true;
  last_dead_ = entry.number;
  if (entry.number == latest_) last_broken_ = entry.number;
  // Connecting to AF_UNSPEC discards unsent data. Otherwise the kernel would go on sending a call
  // that has been reported as failed.
  const sockaddr disconnect{AF_UNSPEC, {}};
  std::ignore = connect(copy.get(), &disconnect, sizeof(disconnect));
  shutdown(copy.get(), SHUT_RDWR);
  return true;
}

}  // namespace redial::internal
