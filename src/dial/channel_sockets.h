#ifndef REDIAL_DIAL_CHANNEL_SOCKETS_H_
#define REDIAL_DIAL_CHANNEL_SOCKETS_H_

#include <poll.h>
#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "dial/traffic_record.h"
#include "dial/world.h"
#include "runtime/loop.h"
#include "runtime/mutex.h"

namespace redial::internal {

// Tracks the sockets of one channel: which are open, which may have carried a call, and which have
// a dead peer. gRPC owns the descriptors and closes them without notice, so each socket is
// identified by its inode as well. Sockets are numbered from 1, in the order in which they are
// added. Thread-safe.
class ChannelSockets : public std::enable_shared_from_this<ChannelSockets> {
 public:
  static constexpr int64_t kNoSocket = 0;

  // `ping_timeout` is infinite if gRPC sends no keepalive pings.
  ChannelSockets(absl::Duration dead_peer_timeout, absl::Duration ping_timeout);

  // gRPC is about to shake hands on `fd`. Until NoteUse() or NoteFailure() is called, we do not
  // know whether that handshake has succeeded, and the socket is called unproven.
  void Add(int fd);
  // Records that the channel has connected, or may have. Every open socket is marked as "used",
  // which means that it may have carried calls.
  void NoteUse();
  // The handshake on the latest socket has failed, so no call was sent on it.
  void NoteFailure();
  // The server has answered a call that was sent on socket number `first` or a later one.
  void NoteAnswer(int64_t first);
  // A call has failed with the text that gRPC gives for a broken connection.
  void NoteCutCall();
  // Returns what is known of the lost connection, if a failed call has lost one; otherwise nullopt.
  // The call could have been on any socket from number `first` on, and `text` classifies its status
  // message. The socket may still be open: after a GOAWAY it can stay open for other calls, and
  // after a keepalive timeout gRPC fails the calls first and closes the socket only once its write
  // is done.
  std::optional<Loss> FindLoss(int64_t first, BreakText text, bool channel_is_ready);

  // The number of the latest socket, or kNoSocket.
  int64_t latest() const { return latest_.load(std::memory_order_relaxed); }
  // How often NoteUse() has been called. While this stays the same, and no socket is unproven, gRPC
  // cannot have sent a call that it had queued.
  int64_t times_used() const { return times_used_; }
  bool has_unproven();
  // False if there is no unproven socket, or if its peer is known to have sent nothing.
  bool UnprovenPeerHasSpoken();
  // False if there is no unproven socket, or if gRPC is known to have sent nothing on it.
  bool MayHaveSentOnUnproven();
  // Whether any used socket is open, so that a call could still be under way.
  bool AnyUsedIsOpen();
  // Like AnyUsedIsOpen(), but ignores sockets whose peer has hung up, which gRPC is about to close.
  bool AnyUsedHasPeer();
  // gRPC starts a stream again if the server never took it, and can then drop a message that is
  // written meanwhile, while reporting success. So a stream calls this after each write that
  // succeeds, and must be ended if the result is false. `first` is the stream's own record of the
  // socket that had its first write, and begins as kNoSocket.
  bool NoteWrite(int64_t& first);
  // Whether a call was certainly answered on a later socket than the one with this number.
  bool HasAnsweredAfter(int64_t number) const { return earliest_of_last_answer_ > number; }
  // Whether any socket from number `first` on may have carried calls, and has ended.
  bool AnyHasEnded(int64_t first) { return FindEnded(first).has_value(); }
  // Whether the peer of the latest socket has hung up, which gRPC may not know yet.
  bool LatestHasEnded();
  World::Ending LatestEnding() const;
  // The peer of the latest socket that is connected.
  std::optional<Address> Peer();

  // Runs `on_end` when the latest socket ends, unless gRPC closes it first. Loop only.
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

  // Whether any socket up to number `last` is used and open. One that has any of poll()'s
  // `ending_events` does not count.
  bool AnyUsedIsOpenUpTo(int64_t last, int ending_events = POLLHUP);
  // If a used socket from number `first` on has ended, returns the traffic that it was carrying.
  std::optional<Traffic> FindEnded(int64_t first);
  // If a used socket from number `first` on is still open, and may have delayed a keepalive ping,
  // returns the traffic that it is carrying.
  std::optional<Traffic> FindHeldUp(int64_t first);
  void ForgetClosed() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  const Entry* FindLatest() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CheckPeersAfter(absl::Duration delay) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Samples each socket's traffic, cuts the sockets whose peer is dead, and schedules the next
  // check.
  void CheckPeers();
  bool Cut(const Entry& entry) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const absl::Duration dead_peer_timeout_;
  const absl::Duration ping_timeout_;
  Mutex mutex_;
  std::vector<Entry> open_ ABSL_GUARDED_BY(mutex_);
  // True if the outcome of the handshake on the latest socket is not known yet.
  bool unproven_ ABSL_GUARDED_BY(mutex_) = false;
  Job next_check_ ABSL_GUARDED_BY(mutex_);

  // The last used socket to have been closed, and what it was carrying.
  struct ClosedSocket {
    int64_t number;
    Traffic traffic;
  };
  std::optional<ClosedSocket> last_closed_ ABSL_GUARDED_BY(mutex_);
  // The number of the last socket that was cut because its peer was dead.
  std::optional<int64_t> last_dead_ ABSL_GUARDED_BY(mutex_);

  // Every call reads or writes the members below, so they are atomic and take no lock. All but
  // `times_used_` hold the number of a socket.
  std::atomic<int64_t> times_used_ = 0;
  std::atomic<int64_t> latest_ = kNoSocket;
  // gRPC does not say which socket a call used. The server's most recent answer came on a socket
  // whose number lies between these two, inclusive.
  std::atomic<int64_t> earliest_of_last_answer_ = kNoSocket;
  std::atomic<int64_t> latest_of_last_answer_ = kNoSocket;
  // The last socket that ended without notice from the server, had a dead peer, or made a call fail
  // by ending.
  std::atomic<int64_t> last_broken_ = kNoSocket;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_CHANNEL_SOCKETS_H_
