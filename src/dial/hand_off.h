#ifndef REDIAL_DIAL_HAND_OFF_H_
#define REDIAL_DIAL_HAND_OFF_H_

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "dial/channel_sockets.h"
#include "options/plan.h"

// redial connects a socket, and the channel's socket mutator puts it in the place of gRPC's own.
// Linux lets the first connect() after a finished non-blocking one succeed, whatever address it
// names, so gRPC goes straight on to its handshake. It can reach only what it is given.
namespace redial::internal {

// Returns a gRPC target that the kernel refuses to connect to, at once and without sending
// anything.
std::string NowhereUri(int port);

// The target of a channel that gets its sockets from redial. If the mutator should ever not run,
// it leads to the target's own address, or nowhere.
std::string PlaceholderUri(const Plan& plan);

// Hands redial's sockets to one channel. If gRPC connects by itself for this channel, the class
// only tracks gRPC's sockets. Thread-safe.
class HandOff {
 public:
  explicit HandOff(const Plan& plan);

  // Called by the channel's socket mutator. Replaces `fd` with the socket on offer, or returns
  // false to refuse the dial. It may block briefly to wait for an offer. A driver that can replace
  // its channel during that wait passes `is_current`, which returns false if it has done so.
  bool Mutate(int fd, const std::function<bool()>& is_current = nullptr);
  // Called in place of Mutate() for a channel that must not connect again. It counts as a request
  // for a socket in WasAsked().
  void Refuse();

  // Makes `fd` the socket for gRPC's next dial. `fd` must stay open until gRPC takes it or
  // Withdraw() is called.
  void Offer(int fd, const Address& address);
  void Withdraw();
  // For use when gRPC could not be woken, and so asks for the socket late. If the server has
  // already sent data on the offered socket, and accepts a new connection quickly, the new
  // connection replaces the offered one. Blocks briefly.
  void RenewOffer();
  bool IsOnOffer();
  // Whether the latest offer was kept from gRPC because the server had already said GOAWAY on it.
  bool OfferWasSentAway();
  // Whether a dial has been refused since a socket was last taken.
  bool WasAsked();
  std::optional<Address> LatestAddress();

  // Sets a callback that runs whenever a dial is refused. It runs on gRPC's threads and under a
  // lock, so it must do no more than post a notification.
  void Listen(Task on_refused);
  // Every later dial is refused.
  void End();

  ChannelSockets& sockets() const { return *sockets_; }

 private:
  void AwaitReplacement() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const bool hands_off_;
  const bool has_retry_policy_;
  // True if the route has no proxy tunnel and no source address.
  const bool is_direct_;
  const std::shared_ptr<ChannelSockets> sockets_;
  Mutex mutex_;
  CondVar offered_;
  int offer_ ABSL_GUARDED_BY(mutex_) = -1;
  Address offered_address_ ABSL_GUARDED_BY(mutex_);
  std::optional<Address> taken_address_ ABSL_GUARDED_BY(mutex_);
  bool asked_ ABSL_GUARDED_BY(mutex_) = false;
  bool sent_away_ ABSL_GUARDED_BY(mutex_) = false;
  bool ended_ ABSL_GUARDED_BY(mutex_) = false;
  Task on_refused_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_HAND_OFF_H_
