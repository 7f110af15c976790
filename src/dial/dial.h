#ifndef REDIAL_DIAL_DIAL_H_
#define REDIAL_DIAL_DIAL_H_

#include <memory>
#include <optional>

#include "dial/driver.h"

namespace redial::internal {

// Follows one gRPC handshake, from telling the channel to connect until the handshake fails.
// Success is not reported here: the caller sees it in the channel's state. Progress is made only in
// Advance(). Destroying a Dial aborts a handshake that is under way on a socket that redial
// supplied.
class Dial {
 public:
  enum class Failure {
    kSilent,    // the deadline passed
    kWordless,  // the connection closed before the peer had sent a byte
    // The server spoke HTTP/2, and ended the connection before it was seen to be ready. This can
    // happen with a healthy server, if it keeps connections only briefly and this machine is too
    // busy to notice in time.
    kCameAndWent,
    kOther,
  };

  // What came of the channel's previous dial.
  enum class Previous { kNone, kTimedOut, kOther };

  // Offers `socket` to gRPC, and tells the channel to connect. If `socket` is null, gRPC opens a
  // socket of its own. A Dial normally resets gRPC's backoff, so that gRPC connects at once. But
  // gRPC also uses its backoff as the time limit of a handshake, so a reset shortens that limit.
  // The backoff is therefore not reset if `socket` is null and the previous dial timed out.
  Dial(World& world, Driver& driver, std::unique_ptr<Socket> socket, Time deadline,
       Previous previous, Time now);
  Dial(const Dial&) = delete;
  Dial& operator=(const Dial&) = delete;
  ~Dial();

  // Returns the failure, or nullopt if the handshake has not failed so far.
  std::optional<Failure> Advance(Time now);
  void PutOffDeadline(Time deadline) { deadline_ = std::max(deadline_, deadline); }
  // The time at which Advance() must next be called.
  Time wake_at() const { return std::min(deadline_, wake_again_at_); }
  // Call when the channel has connected. Leaves the socket to gRPC, so that the destructor does not
  // shut it down.
  void Succeed() { socket_.reset(); }

 private:
  void Begin(Time now);
  std::optional<Failure> FollowSocket(Time now);
  std::optional<Failure> FollowChannel(Time now);
  void WakeIfDue(Time now);
  void Wake(Time now, bool skip_backoff = true);

  World& world_;
  Driver& driver_;
  std::unique_ptr<Socket> socket_;
  Time deadline_;
  const bool follows_silence_;
  // The channel's state just before this Dial first told the channel to connect. Unset while the
  // Dial has not done so yet.
  std::optional<ChannelState> state_before_;
  // True once the channel's state has shown that this handshake failed.
  bool has_seen_failure_ = false;
  Time wake_again_at_ = kNever;
  absl::Duration wake_interval_;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_DIAL_H_
