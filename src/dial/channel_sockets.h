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

  // Records that gRPC is about to start its handshake on `fd`. Until NoteUse() or NoteFailure() is
  // called, we do not know whether that handshake has succeeded, and the socket is called unproven.
  void Add(int fd);
  // Records that the channel has connected, or may have. Every open socket is marked as "used",
  // which means that it may have carried calls.
  void NoteUse();
  // Records that the handshake on the latest socket has failed, so no call was sent on it.
  void NoteFailure();
  // Does NoteFailure() if the latest socket has ended without a byte from the peer, since gRPC
  // sends no call until the server has spoken. `own_fd` is the caller's descriptor of that socket,
  // which can still be examined after gRPC has closed its own.
  void NoteFailureIfWordless(int own_fd);
  // Records that the server has answered a call that was sent on socket number `first` or a later
  // one.
  void NoteAnswer(int64_t first);
  // Records that a call has failed with the status message that gRPC uses for a broken connection.
  void NoteCutCall();
  // Checks whether a failed call lost its connection. Returns what is known of the loss, or nullopt
  // if there was no loss. The call may have used any socket numbered `first` or higher. `text`
  // classifies the call's status message.
  //
  // A loss can be reported while the socket is still open. After a GOAWAY, the socket can stay open
  // for other calls. After a keepalive timeout, gRPC fails the calls first, and closes the socket
  // only when a pending write to the socket has finished.
  std::optional<Loss> FindLoss(int64_t first, BreakText text, bool channel_is_ready);

  // The number of the latest socket, or kNoSocket.
  int64_t latest() const { return latest_.load(std::memory_order_relaxed); }
  // How many times the channel has connected, or may have (the number of NoteUse() calls). gRPC can
  // send a queued call only on a new connection. So the call is certainly unsent if this count has
  // not changed since the call was queued, and has_unproven() is false. has_unproven() is true
  // while the outcome of the latest handshake is unknown.
  int64_t times_used() const { return times_used_; }
  bool has_unproven();
  // Whether the peer may have sent data on the unproven socket, the one whose handshake has no
  // known outcome yet. False if there is no such socket.
  bool UnprovenPeerHasSpoken();
  // Whether gRPC may have sent data on the unproven socket. False if there is no such socket.
  bool MayHaveSentOnUnproven();
  // Whether any "used" socket (one that may have carried calls) is open, so that a call could still
  // be under way.
  bool AnyUsedIsOpen();
  // Like AnyUsedIsOpen(), but ignores sockets whose peer has hung up, which gRPC is about to close.
  bool AnyUsedHasPeer();
  // Call this after each successful write on a stream. Returns false if the stream may have lost a
  // message, in which case the caller must end the stream. If the server never accepted a stream,
  // gRPC restarts the stream on a new connection. gRPC can drop a message that is written during
  // that restart, and still report success.
  //
  // The caller keeps one `first` per stream, initially kNoSocket. This method stores in it the
  // number of the socket that was newest at the stream's first write.
  bool NoteWrite(int64_t& first);
  // Whether it is certain that the server has answered a call on a socket newer than socket
  // `number`.
  bool HasAnsweredAfter(int64_t number) const { return earliest_of_last_answer_ > number; }
  // Whether a socket that may have carried calls has ended. Ignores sockets numbered below `first`.
  bool AnyHasEnded(int64_t first) { return FindEnded(first).has_value(); }
  // Whether the peer of the latest socket has hung up, which gRPC may not know yet.
  bool LatestHasEnded();
  World::Ending LatestEnding() const;
  // Returns the peer address of the newest connected socket, skipping any that are not connected.
  std::optional<Address> Peer();

  // Runs `on_end` when the latest socket ends, unless gRPC closes it first. Use only on the
  // event-loop thread.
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

  // Whether any socket up to number `last` is open and may have carried calls. A socket that has
  // any of poll()'s `ending_events` does not count.
  bool AnyUsedIsOpenUpTo(int64_t last, int ending_events = POLLHUP);
  // Looks for a socket numbered `first` or higher that may have carried calls and has ended.
  // Returns what the socket was last doing (uploading, downloading or neither), or nullopt if there
  // is no such socket.
  std::optional<Traffic> FindEnded(int64_t first);
  // Looks for an open socket numbered `first` or higher that may have carried calls and could
  // explain a keepalive timeout. That is a socket whose peer has gone silent, or whose backlog of
  // unsent data could have delayed the ping. Returns what the socket is doing (uploading,
  // downloading or neither), or nullopt if there is no such socket.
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

  // Describes the most recently closed of the sockets that may have carried calls.
  struct ClosedSocket {
    int64_t number;
    // Whether the socket was last seen uploading, downloading or neither.
    Traffic traffic;
  };
  std::optional<ClosedSocket> last_closed_ ABSL_GUARDED_BY(mutex_);
  // The serial number (Entry::number) of the last socket that Cut() shut down because its peer was
  // dead.
  std::optional<int64_t> last_dead_ ABSL_GUARDED_BY(mutex_);

  // Every call reads or writes the members below, so they are atomic and take no lock. All but
  // `times_used_` hold the number of a socket.
  std::atomic<int64_t> times_used_ = 0;
  std::atomic<int64_t> latest_ = kNoSocket;
  // gRPC does not say which socket a call used. The server's most recent answer came on a socket
  // whose number lies between these two, inclusive.
  std::atomic<int64_t> earliest_of_last_answer_ = kNoSocket;
  std::atomic<int64_t> latest_of_last_answer_ = kNoSocket;
  // The number of the last socket that ended without notice from the server, had a dead peer, or
  // made a call fail by ending.
  std::atomic<int64_t> last_broken_ = kNoSocket;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_CHANNEL_SOCKETS_H_
