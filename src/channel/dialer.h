#ifndef REDIAL_CHANNEL_DIALER_H_
#define REDIAL_CHANNEL_DIALER_H_

#include <memory>
#include <optional>

#include <grpc/grpc.h>

#include "channel/state_watch.h"
#include "options/plan.h"
#include "runtime/system.h"

namespace redial::internal {

class Responder;

// Makes a channel connect when it is told to, and says what comes of it. Loop only.
class Dialer {
 public:
  // Any of these may run inside Dial or Refresh. The first two alternate.
  struct Listener {
    std::function<void(std::optional<Address> peer)> on_connected;
    std::function<void()> on_disconnected;
    std::function<void(bool silent)> on_failed;     // a silent dial used up its time
    std::function<void(const Address&)> on_giving;  // gRPC is about to be told to dial there
  };

  Dialer(const Plan& plan, std::weak_ptr<grpc::Channel> channel, Listener listener);
  Dialer(const Dialer&) = delete;
  Dialer& operator=(const Dialer&) = delete;
  virtual ~Dialer() = default;

  void Start() { watch_->Start(); }
  // Looks at the channel now, in case a change has not been reported yet.
  grpc_connectivity_state Refresh() { return watch_->Refresh(); }

  // A call has got as far as the channel's present connection.
  void NoteCall() { call_has_arrived_ = !accepted_; }

  // `address` is unset if only gRPC knows it. With `patient`, this follows a dial that stayed
  // silent, so gRPC's backoff is left to grow: it is also the time that gRPC allows a handshake.
  virtual void Dial(const std::optional<Address>& address, bool patient) = 0;
  // Keeps gRPC from dialling, as far as that is possible, until the next Dial.
  virtual void Park() = 0;

 protected:
  // The channel has become READY. The listener hears of that only through Accept.
  virtual void OnReady() = 0;
  // The channel has changed from one state that is not READY to another.
  virtual void OnNotReady(grpc_connectivity_state state) = 0;

  void Accept(const std::optional<Address>& peer);
  // Whether the channel's present connection has been accepted.
  bool accepted() const { return accepted_; }
  // Whether a call has got to a connection since the last one that was accepted.
  bool call_has_arrived() const { return call_has_arrived_; }
  void ReportFailure(bool silent) const { listener_.on_failed(silent); }
  void ReportGiving(const Address& address) const { listener_.on_giving(address); }

  // The least time that gRPC allows a dial, after this many silent ones in a row.
  absl::Duration Allowance(int silent_dials) const;
  grpc_connectivity_state State() const;
  // Takes the channel out of IDLE. With `skip_backoff`, it also ends a wait after a failure.
  void Wake(bool skip_backoff) const;

  const Plan& plan_;

 private:
  const std::weak_ptr<grpc::Channel> channel_;
  const Listener listener_;
  std::shared_ptr<StateWatch> watch_;
  bool accepted_ = false;
  bool call_has_arrived_ = false;
};

// For a channel to `responder`'s name: gRPC dials only the address that it is given.
std::unique_ptr<Dialer> MakeSteeredDialer(const Plan& plan, std::weak_ptr<grpc::Channel> channel,
                                          std::unique_ptr<Responder> responder,
                                          Dialer::Listener listener);
// For a channel that finds and orders its addresses itself.
std::unique_ptr<Dialer> MakeUnsteeredDialer(const Plan& plan, std::weak_ptr<grpc::Channel> channel,
                                            Dialer::Listener listener);

}  // namespace redial::internal

#endif  // REDIAL_CHANNEL_DIALER_H_
