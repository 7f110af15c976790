#ifndef REDIAL_NET_CHANNEL_SOCKETS_H_
#define REDIAL_NET_CHANNEL_SOCKETS_H_

#include <poll.h>
#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "net/traffic_record.h"
#include "net/world.h"
#include "runtime/loop.h"
#include "runtime/mutex.h"

namespace redial::internal {

// Follows the sockets of one channel: which are open, which may have carried a call, and whose peer
// is dead. The descriptors are gRPC's, and it closes them without notice, so each is known by its
// inode too. Sockets are numbered from 1. Thread-safe.
class ChannelSockets : public std::enable_shared_from_this<ChannelSockets> {
 public:
  // `ping_timeout` is infinite if gRPC sends no keepalive pings.
  ChannelSockets(absl::Duration dead_peer_timeout, absl::Duration ping_timeout);

  // gRPC is about to shake hands on `fd`. Until one of the next two, the socket is unproven.
  void Add(int fd);
  // The channel has connected, or may have.
  void NoteUse();
  // The latest socket carried no call, and never will.
  void NoteFailure();
  // The server has answered a call, on a socket from number `first` on.
  void NoteAnswer(int64_t first);
  // A call has failed with the words of a break.
  void NoteCutCall();
  // Set if a failed call, which could have been on any socket from number `first` on, has lost its
  // connection. That socket may still be open: a GOAWAY can leave it for the other calls, and after
  // a late ping gRPC fails the calls first, and closes it only once its write is done.
  std::optional<Loss> FindLoss(int64_t first, BreakText text, bool channel_is_ready);

  int64_t latest() const { return latest_.load(std::memory_order_relaxed); }
  // While this stays the same, and no socket is unproven, no waiting call has been sent.
  int64_t uses() const { return uses_; }
  bool has_unproven();
  bool UnprovenPeerHasSpoken();
  // False if there is no unproven socket, or if gRPC is known to have sent nothing on it.
  bool MayHaveSentOnUnproven();
  // Whether a call could still be under way on one.
  bool AnyUsedIsOpen();
  // The same, leaving out those whose peer has hung up, which gRPC is about to close.
  bool AnyUsedHasPeer();
  // gRPC starts a stream again if the server never took it, and can then drop a message that is
  // written meanwhile, while reporting success. So after each write that succeeds, this is given
  // the stream's own `first`, which begins as zero. False means that it must be ended.
  bool NoteWrite(int64_t& first);
  // Whether a call was certainly answered on a later socket than this one.
  bool HasAnsweredAfter(int64_t number) const { return answered_from_ > number; }
  // Whether one from number `first` on may have carried calls, and has ended.
  bool AnyHasEnded(int64_t first) { return FindEnded(first).has_value(); }
  // Whether the latest's peer has hung up, which gRPC may not know yet.
  bool LatestHasEnded();
  World::Ending LatestEnding() const { return {answered_ == latest(), broken_ == latest()}; }
  // Of the latest that is connected.
  std::optional<Address> Peer();

  // Runs `on_end` when the latest ends, unless gRPC closes it first. Loop only.
  void WatchLatest(FdWatch& watch, Task on_end);

 private:
  struct Entry {
    int64_t number;
    int fd;
    ino_t inode;
    bool used;
    TrafficRecord record;

    bool IsOpen() const;
  };

  // Whether one up to number `last` is used and open, and has none of these events of poll().
  bool AnyUsedIsOpenUpTo(int64_t last, int ending_events = POLLHUP);
  // Each gives the traffic of such a socket, from number `first` on, if there is one.
  std::optional<Traffic> FindEnded(int64_t first);
  std::optional<Traffic> FindHeldUp(int64_t first);
  void ForgetClosed() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  const Entry* FindLatest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CheckPeersAfter(absl::Duration delay) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CheckPeers();
  bool Cut(const Entry& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const absl::Duration dead_peer_timeout_;
  const absl::Duration ping_timeout_;
  Mutex mutex_;
  std::vector<Entry> open_ ABSL_GUARDED_BY(mutex_);
  bool unproven_ ABSL_GUARDED_BY(mutex_) = false;
  int64_t latest_used_and_closed_ ABSL_GUARDED_BY(mutex_) = 0;
  Traffic closed_traffic_ ABSL_GUARDED_BY(mutex_) = Traffic::kNone;  // of the last used to close
  int64_t latest_dead_ ABSL_GUARDED_BY(mutex_) = -1;
  Job next_check_ ABSL_GUARDED_BY(mutex_);
  // Every call reads or writes these.
  std::atomic<int64_t> latest_ = 0;
  std::atomic<int64_t> uses_ = 0;
  std::atomic<int64_t> answered_ = -1;
  std::atomic<int64_t> answered_from_ = 0;
  std::atomic<int64_t> broken_ = -1;
};

}  // namespace redial::internal

#endif  // REDIAL_NET_CHANNEL_SOCKETS_H_
