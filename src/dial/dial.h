#ifndef REDIAL_DIAL_DIAL_H_
#define REDIAL_DIAL_DIAL_H_

#include <memory>
#include <optional>

#include "dial/driver.h"

namespace redial::internal {

// gRPC's handshake, from waking the channel until it fails. Success is not told here: the channel's
// state shows it. It moves only in Advance. Destroying it ends a handshake on redial's socket.
class Dial {
 public:
  enum class Failure {
    kSilent,    // it used up its time
    kWordless,  // the connection closed before the peer had sent a byte
    // The server spoke HTTP/2, and ended the connection before it was seen to be ready. A healthy
    // server whose connections are short does that to a busy machine.
    kCameAndWent,
    kOther,
  };

  // gRPC gets `socket`. If that is null it dials for itself, and then, after a dial that was
  // silent, its own backoff is left to grow: that is also the time which it allows a handshake.
  Dial(World& world, Driver& driver, std::unique_ptr<Socket> socket, Time deadline,
       bool follows_silence, Time now);
  Dial(const Dial&) = delete;
  Dial& operator=(const Dial&) = delete;
  ~Dial();

  std::optional<Failure> Advance(Time now);
  void PutOffDeadline(Time deadline) { deadline_ = std::max(deadline_, deadline); }
  // When Advance is next due.
  Time wake_at() const { return std::min(deadline_, wake_again_at_); }
  // The channel has connected, so the socket is gRPC's alone.
  void Succeed() { socket_.reset(); }

 private:
  void Begin(Time now);
  std::optional<Failure> FollowSocket(Time now);
  void Wake(Time now);

  World& world_;
  Driver& driver_;
  std::unique_ptr<Socket> socket_;
  Time deadline_;
  const bool follows_silence_;
  std::optional<ChannelState> state_before_;  // unset until the channel has been woken
  bool has_seen_failure_ = false;             // in the channel's state, of this handshake
  Time wake_again_at_ = kNever;
  absl::Duration wake_interval_;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_DIAL_H_
