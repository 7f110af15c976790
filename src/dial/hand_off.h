#ifndef REDIAL_DIAL_HAND_OFF_H_
#define REDIAL_DIAL_HAND_OFF_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "dial/channel_sockets.h"
#include "options/plan.h"

// How redial gives gRPC a socket that is already connected (the "hand-off"):
// 1. redial connects a socket with a non-blocking connect().
// 2. gRPC creates its own socket and calls the channel's socket mutator. The mutator replaces
//    gRPC's socket with redial's, using dup3(). If redial has no socket, the mutator fails the
//    dial.
// 3. gRPC calls connect() on the descriptor. Linux takes this second connect() as a query about the
//    first. It reports success and ignores the address, so gRPC goes on to its handshake.
// The address that gRPC passes to connect() is never dialled. So gRPC can reach only the peers that
// redial has connected to.
namespace redial::internal {

// Returns a gRPC target that the kernel refuses to connect to, at once and without sending
// anything.
std::string NowhereUri(int port);

// Returns the nominal gRPC target for a channel that gets its sockets from redial. This is the
// server's IP address if that is known without DNS, and otherwise NowhereUri(). Either is safe: if
// the socket mutator ever failed to run, gRPC could not connect to a wrong server.
std::string PlaceholderUri(const Plan& plan);

// Hands redial's sockets to one channel. If gRPC connects by itself for this channel, the class
// only tracks gRPC's sockets. Thread-safe.
class HandOff {
 public:
  explicit HandOff(const Plan& plan);

  // Called by the channel's socket mutator. Replaces `fd` with the socket that was passed to
  // Offer(), or returns false to make gRPC's dial fail. It may block briefly to wait for Offer().
  // If the channel could be replaced by a new one during that wait, pass `is_current`, which must
  // return false once the channel has been replaced. A socket is not handed over if `has_goaway`
  // says that the server has already sent a GOAWAY on it.
  bool Mutate(int fd, bool (*has_goaway)(int fd),
              const std::function<bool()>& is_current = nullptr);
  // Records that gRPC asked for a socket and was given none. WasAsked() then returns true, and the
  // Listen() callback runs. If a channel must not connect again, its socket mutator calls this
  // instead of Mutate(), and then makes gRPC's dial fail.
  void Refuse();

  // Makes `fd` the socket for gRPC's next dial. `fd` must stay open until Withdraw() is called,
  // even if gRPC has taken the socket.
  void Offer(int fd, const Address& address);
  void Withdraw();
  // Replaces the socket passed to Offer() with a fresh connection to the same address. Call this if
  // the socket has had to wait for gRPC's backoff to end. A server that limits the age of its
  // connections may be about to close such a socket.
  //
  // Does nothing if the server has sent no data on the socket yet. Otherwise blocks briefly, and
  // keeps the old socket if the new one has not connected in that time.
  void RenewOffer();
  bool IsOnOffer();
  // Whether the socket last passed to Offer() was withheld from gRPC because the server had already
  // sent a GOAWAY on it.
  bool OfferWasSentAway();
  // Whether a request by gRPC for a socket has been refused since gRPC last received a socket.
  bool WasAsked();
  std::optional<Address> LatestAddress();

  // Sets a callback that runs whenever gRPC asks for a socket and is refused. It runs on gRPC's
  // threads and under a lock, so it must do no more than post a notification.
  void Listen(Task on_refused);
  // Stops the channel from connecting again: from now on, the channel's socket mutator fails each
  // of gRPC's connection attempts.
  void End();

  ChannelSockets& sockets() const { return *sockets_; }

 private:
  void SettleLastHandshake() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void AwaitReplacement() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const bool supplies_sockets_;
  const bool has_retry_policy_;
  // True if the route has no proxy tunnel and no source address.
  const bool is_direct_;
  const std::shared_ptr<ChannelSockets> sockets_;
  Mutex mutex_;
  CondVar offered_;
  int offer_ ABSL_GUARDED_BY(mutex_) = -1;
  // The descriptor that was passed to Offer(), from when gRPC takes its socket until Withdraw().
  int taken_ ABSL_GUARDED_BY(mutex_) = -1;
  Address offered_address_ ABSL_GUARDED_BY(mutex_);
  std::optional<Address> taken_address_ ABSL_GUARDED_BY(mutex_);
  bool asked_ ABSL_GUARDED_BY(mutex_) = false;
  bool sent_away_ ABSL_GUARDED_BY(mutex_) = false;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  Task on_refused_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_HAND_OFF_H_
