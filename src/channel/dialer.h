#ifndef REDIAL_CHANNEL_DIALER_H_
#define REDIAL_CHANNEL_DIALER_H_

#include <memory>
#include <optional>

#include <grpc/grpc.h>

#include "options/plan.h"
#include "runtime/system.h"

namespace grpc {
class Channel;
}

namespace redial::internal {

class Responder;

// Makes a channel connect when it is told to. Loop only.
class Dialer {
 public:
  // Runs when a dial has failed, perhaps inside Dial. A `silent` one used up its time.
  using OnFailed = std::function<void(bool silent)>;

  Dialer(const Plan& plan, std::weak_ptr<grpc::Channel> channel, OnFailed on_failed)
      : plan_(plan), on_failed_(std::move(on_failed)), channel_(std::move(channel)) {}
  virtual ~Dialer() = default;

  // `address` is unset if only gRPC knows it. With `patient`, this follows a dial that stayed
  // silent, so gRPC's backoff is left to grow: it is also the time that gRPC allows a handshake.
  virtual void Dial(const std::optional<Address>& address, bool patient) = 0;
  // Keeps gRPC from dialling, as far as that is possible, until the next Dial.
  virtual void Park() = 0;
  // The channel is READY. Gives the address that answered, if that is known.
  virtual std::optional<Address> OnConnected() = 0;
  // The channel has changed to a state that is not READY.
  virtual void OnNotReady(grpc_connectivity_state state) = 0;

 protected:
  // The least time that gRPC allows a dial, after this many silent ones in a row.
  absl::Duration Allowance(int silent_dials) const;
  grpc_connectivity_state State() const;
  // Takes the channel out of IDLE. With `skip_backoff`, it also ends a wait after a failure.
  void Wake(bool skip_backoff) const;

  const Plan& plan_;
  const OnFailed on_failed_;

 private:
  const std::weak_ptr<grpc::Channel> channel_;
};

// For a channel to `responder`'s name: gRPC dials only the address that it is given.
std::unique_ptr<Dialer> MakeSteeredDialer(const Plan& plan, std::weak_ptr<grpc::Channel> channel,
                                          std::unique_ptr<Responder> responder,
                                          Dialer::OnFailed on_failed);
// For a channel that finds and orders its addresses itself.
std::unique_ptr<Dialer> MakeUnsteeredDialer(const Plan& plan, std::weak_ptr<grpc::Channel> channel,
                                            Dialer::OnFailed on_failed);

}  // namespace redial::internal

#endif  // REDIAL_CHANNEL_DIALER_H_
