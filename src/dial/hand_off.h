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

// A target that the kernel refuses at once, without sending anything.
std::string NowhereUri(int port);

// The target of a channel that gets its sockets from redial. If the mutator should ever not run,
// it leads to the target's own address, or nowhere.
std::string PlaceholderUri(const Plan& plan);

// One channel's side of that. Where gRPC dials for itself, it only follows the sockets.
// Thread-safe.
class HandOff {
 public:
  explicit HandOff(const Plan& plan);

  // For the channel's socket mutator. It may wait a moment for a socket, so a driver that can
  // replace its channel meanwhile gives `is_current`, which says that it has not.
  bool Mutate(int fd, const std::function<bool()>& is_current = nullptr);
  // For the mutator of a channel that must not connect again. It counts as asking for a socket.
  void Refuse();

  // Until it is taken or withdrawn, `fd` must stay open.
  void Offer(int fd, const Address& address);
  void Withdraw();
  // For a gRPC that could not be woken, and so asks late. If the server has begun its side of the
  // connection meanwhile, and is near, a new one takes the offer's place. This blocks for a moment.
  void RenewOffer();
  bool IsOnOffer();
  // Whether the latest offer was kept from gRPC because the server had already said GOAWAY on it.
  bool OfferWasSentAway();
  // Whether a dial has been refused since a socket was last taken.
  bool WasAsked();
  std::optional<Address> LatestAddress();

  // `on_refused` runs on gRPC's threads and under a lock, so it must only pass the news on.
  void Listen(Task on_refused);
  // Every later dial is refused.
  void End();

  ChannelSockets& sockets() const { return *sockets_; }

 private:
  void AwaitReplacement() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const bool hands_off_;
  const bool has_retry_policy_;
  const bool is_direct_;  // with no tunnel and no source address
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
