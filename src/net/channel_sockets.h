#ifndef REDIAL_NET_CHANNEL_SOCKETS_H_
#define REDIAL_NET_CHANNEL_SOCKETS_H_

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "net/world.h"
#include "runtime/loop.h"
#include "runtime/mutex.h"

namespace redial::internal {

// Follows the sockets of one channel: which are open, which may have carried a call, and whose peer
// is dead. The descriptors are gRPC's, and it closes them without notice, so each is known by its
// inode too. Sockets are numbered from 1. Thread-safe.
class ChannelSockets : public std::enable_shared_from_this<ChannelSockets> {
 public:
  explicit ChannelSockets(absl::Duration dead_peer_timeout)
      : dead_peer_timeout_(dead_peer_timeout) {}

  // gRPC is about to shake hands on `fd`. Until one of the next two, the socket is unproven.
  void Add(int fd);
  // The channel has connected, or may have.
  void NoteUse();
  // The latest socket carried no call, and never will.
  void NoteFailure();
  // Of the latest socket.
  void NoteAnswer() { answered_.store(latest(), std::memory_order_relaxed); }
  void NoteBreak();  // a call was cut; it counts only if that socket has ended

  int64_t latest() const { return latest_.load(std::memory_order_relaxed); }
  // While this stays the same, and no socket is unproven, no waiting call has been sent.
  int64_t uses() const { return uses_; }
  int64_t dead_peers() const { return dead_peers_; }
  bool has_unproven();
  bool UnprovenPeerHasSpoken();
  // Whether a call could still be under way on one.
  bool AnyUsedIsOpen();
  // Whether one from number `first` on may have carried calls, and has ended.
  bool AnyHasEnded(int64_t first);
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

    bool IsOpen() const;
  };

  void ForgetClosed() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  const Entry* FindLatest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CheckPeersAfter(absl::Duration delay) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CheckPeers();
  bool Cut(const Entry& entry);

  const absl::Duration dead_peer_timeout_;
  Mutex mutex_;
  std::vector<Entry> open_ ABSL_GUARDED_BY(mutex_);
  bool unproven_ ABSL_GUARDED_BY(mutex_) = false;
  int64_t latest_used_and_closed_ ABSL_GUARDED_BY(mutex_) = 0;
  Job next_check_ ABSL_GUARDED_BY(mutex_);
  // Every call reads or writes these.
  std::atomic<int64_t> latest_ = 0;
  std::atomic<int64_t> uses_ = 0;
  std::atomic<int64_t> dead_peers_ = 0;
  std::atomic<int64_t> answered_ = -1;
  std::atomic<int64_t> broken_ = -1;
};

}  // namespace redial::internal

#endif  // REDIAL_NET_CHANNEL_SOCKETS_H_
