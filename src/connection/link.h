#ifndef REDIAL_CONNECTION_LINK_H_
#define REDIAL_CONNECTION_LINK_H_

#include <atomic>
#include <memory>
#include <mutex>

#include "channel/address_check.h"
#include "channel/channel_maker.h"
#include "channel/responder.h"
#include "connection/event_log.h"
#include "connection/on_connect.h"
#include "connection/published_state.h"
#include "connection/waiting_room.h"
#include "redial/connection.h"

namespace redial::internal {

class LiveWorld;

// One connection, as the user's threads see it. Its supervisor lives on the loop, in a LiveWorld.
// Thread-safe.
class Link : public std::enable_shared_from_this<Link> {
 public:
  // `options` gives the log and the callbacks. The first wait counts from `began`.
  Link(std::shared_ptr<const ChannelMaker> maker, const Options& options, Time began);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  // Makes the channel. The connection lasts until Close, or until the result's last copy, and the
  // last call made on it, have gone.
  absl::StatusOr<std::shared_ptr<grpc::Channel>> MakeChannel();
  void Start();
  // Ends waits, and then supervision. It does not block.
  void BeginClose();
  // The same, and then waits a little, counted from `began`, for events to be delivered.
  void Close(Time began = Now());

  const std::shared_ptr<const ChannelMaker>& maker() const { return maker_; }
  const Plan& plan() const { return *maker_->plan(); }
  const PublishedState& state() const { return state_; }
  // With any warning about the port.
  Diagnosis diagnosis() const;
  Connection::Counters counters() const;

  // The rest is for calls.
  std::shared_ptr<grpc::Channel> user_channel() const { return user_channel_.lock(); }
  bool IsInOnConnect() const { return on_connect_.IsRunningOnThisThread(); }
  // Releases the waiter once calls are no longer held.
  void Hold(Waiter waiter);
  void Forget(uint64_t ticket);
  // Releases the waiter once the report shows more than `disconnections`, and, if it `needs_cause`,
  // has a cause or a new connection.
  void AwaitLoss(Waiter waiter, int64_t disconnections, bool needs_cause);
  // The server has answered a call that began after this many disconnections.
  void NoteAnswer(int64_t disconnections) {
    answered_.store(disconnections, std::memory_order_relaxed);
  }

  std::atomic<int64_t> calls_waited = 0;
  std::atomic<int64_t> calls_failed_waiting = 0;

 private:
  friend class LiveWorld;

  InterceptorFactories MakeFirstInterceptors();

  const std::shared_ptr<const ChannelMaker> maker_;
  const Time began_;
  const bool has_on_connect_;
  PublishedState state_;
  EventLog log_;
  OnConnectRunner on_connect_;
  // Held from publishing a report until its events are queued, so that Close delivers them.
  std::mutex announcing_;
  std::atomic<int64_t> answered_ = -1;

  // These do not change once Start has been called.
  std::weak_ptr<grpc::Channel> channel_;
  std::weak_ptr<grpc::Channel>
      user_channel_;  // the same channel, but this keeps the connection open
  std::shared_ptr<void> responder_port_;
  std::unique_ptr<Responder> responder_;  // until the world takes it
  std::optional<AddressCheck> address_check_;

  std::unique_ptr<LiveWorld> world_;  // loop only; null before Start and after Close
  std::optional<Address> peer_;  // loop only; the supervisor's last, which `state_` may have missed
};

}  // namespace redial::internal

#endif  // REDIAL_CONNECTION_LINK_H_
