#ifndef REDIAL_SUPERVISOR_CALL_LIST_H_
#define REDIAL_SUPERVISOR_CALL_LIST_H_

#include <atomic>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "options/waiting.h"
#include "supervisor/member_state.h"
#include "supervisor/runner.h"

namespace redial::internal {

// The status message with which redial cancels a call that is waiting for a connection. The call's
// interceptor replaces it with the diagnosis before the caller sees the status.
inline constexpr const char* kEndedWhileWaiting = "redial ended this call while it waited";

// The operation batches of one call, which an interceptor is holding back from gRPC. Thread-safe.
class HeldBatches {
 public:
  virtual ~HeldBatches() = default;

  // Release() passes the batches on to gRPC, and End() fails the call. Only the first call to
  // either has any effect. Both run the user's interceptors, which may block, so they must not be
  // called on the event loop.
  virtual void Release() = 0;
  virtual void End(absl::StatusCode code, const char* message) = 0;
  // Whether the call was ended before gRPC could send it.
  virtual bool ended() const = 0;
};

// Tracks the RPCs on one connection, from their first batch to their status. gRPC queues the calls
// that find no connection, and this class cancels those that have waited too long. Thread-safe.
//
// A call that is in flight must never be cancelled, but gRPC does not say which calls it has sent.
// So only two kinds of call count as waiting:
// - A call that began with no connection, if there has been no connection since.
// - A "stranded" call: one still unanswered after every socket that could have carried it closed.
class CallList : public std::enable_shared_from_this<CallList> {
 public:
  // How one call is to be treated.
  struct Terms {
    // How long the call may wait for a connection. Unset for a call made by the user's on_connect
    // callback, which never waits.
    std::optional<Patience> patience;
    // True if gRPC may run a retry policy for the call.
    bool may_retry = false;
    // Null unless the call's channel shares its connection with other channels. Points to the state
    // that belongs to this channel alone: whether the channel has been closed, and its own timeout
    // for connecting. The MemberState must outlive the call.
    const MemberState* member = nullptr;
  };

  // What became of a call.
  struct Outcome {
    // True if the call ended while it was waiting for a connection.
    bool waiting = false;
    // True if it is certain that no server has seen the call.
    bool never_sent = false;
    // If the CallList itself failed the call, the diagnosis that says why. Otherwise null.
    std::shared_ptr<const Diagnosis> ending;
    // The earliest socket that could have carried the call. This is a serial number, not a
    // descriptor: a channel's sockets are numbered from 1 in the order in which gRPC gets them.
    int64_t first_socket = 0;
  };

  // One RPC in the list. The code that intercepts the RPC implements the three virtual methods,
  // which are called with the list's lock held.
  class Call {
   public:
    virtual ~Call() = default;

    virtual const char* method() const = 0;
    // Returns the state of the grpc::Channel on which the call was made. Several channels can share
    // one connection, and their states can differ. For example, a channel that joins an open
    // connection reports IDLE until its first call.
    virtual ChannelState channel_state() const = 0;
    // Returns a task that cancels the call in gRPC. The task is run once, possibly after Remove()
    // has returned.
    virtual Task PrepareToCancel(absl::StatusCode code, const char* message) = 0;

    // The call's interceptor keeps the next four fields up to date. `step` takes a new value
    // whenever a batch starts or completes, and is zero while no batch is outstanding.

    std::atomic<int64_t> step = 0;
    // True once metadata or a message has come from a server.
    std::atomic<bool> heard = false;
    // For a stream: whether any write has succeeded, and whether one is outstanding.
    std::atomic<bool> has_written = false;
    std::atomic<bool> is_writing = false;

   private:
    friend class CallList;

    enum class Stage {
      // gRPC may be sending the call, or may have queued it without redial knowing.
      kWithGrpc,
      // The call could not be sent and was not allowed to wait, so Add() failed it.
      kRefused,
      // There has been no connection since the call began.
      kWaiting,
      // The call began while there was a connection, but was found in gRPC's queue after that
      // connection had closed.
      kStranded,
      // The call is a stream whose connection was lost, and the list has cancelled it. gRPC would
      // have restarted the stream on the next connection, which can lose a message.
      kCut,
    };

    // Details of the call's wait for a connection. Set when it enters stage kWaiting or kStranded.
    struct Wait {
      // Calls are numbered from 1 as they begin to wait. The supervisor fails waiting calls by
      // reporting the highest number that must stop waiting (see Cutoffs).
      int64_t number = 0;
      // ChannelSockets::times_used() when the wait began. If that count has since changed, the
      // channel has connected and the call may have been sent.
      int64_t times_sockets_used = 0;
      Time since;
      // The method's name, if the user is to be warned of a long wait and has not been yet.
      std::string method_to_warn_of;
    };

    // Called by each run of the periodic check, CallList::Sweep(). Returns true if, at both this
    // run and the previous one, the call had no connection and the same batch was outstanding.
    bool IsStuck(bool has_lost_connection);
    // True if the call has a gRPC retry policy, and is to fail as soon as one connection attempt
    // has failed. gRPC runs the policy only if gRPC itself fails the call, so the list leaves such
    // a call for gRPC to fail.
    bool IsLeftToGrpc() const {
      return terms_.may_retry && terms_.patience == Patience::kOneAttempt;
    }

    // CallList::mutex_ guards all the fields below. `place_`, `terms_` and `first_socket_` do not
    // change after Add().
    std::list<Call*>::iterator place_;
    Terms terms_;
    // The earliest socket that could carry this call. This is a serial number, not a descriptor: a
    // channel's sockets are numbered from 1 in the order in which gRPC gets them.
    int64_t first_socket_ = 0;

    Stage stage_ = Stage::kWithGrpc;
    Wait wait_;
    // Set while the call's batches are being held back from gRPC.
    std::shared_ptr<HeldBatches> held_;
    // If the CallList has failed this call while it waited for a connection, the diagnosis that
    // says why. Otherwise null.
    std::shared_ptr<const Diagnosis> ending_;
    // CallList::Sweep() checks the calls periodically. This is the value that `step`, the call's
    // progress counter, had at the previous check. If `step` has not changed since, the same batch
    // is still outstanding. Set only if the call had no connection at that check.
    std::optional<int64_t> step_at_last_sweep_;
    // True once CallList::NoteFailedWrite() has been called for this call.
    bool write_failed_ = false;
  };

  CallList(std::shared_ptr<const Plan> plan, std::shared_ptr<SupervisorRunner> runner)
      : plan_(std::move(plan)), runner_(std::move(runner)) {}
  // Must be called before the first Add(). `read_state` returns the connectivity state of the
  // grpc::Channel that redial connects and reconnects. If several channels share the connection,
  // that is the channel that was created first.
  void SetChannel(std::function<ChannelState()> read_state) {
    channel_state_ = std::move(read_state);
  }

  // Registers `call`, before its first batch is passed to gRPC. If the call has to wait and `hold`
  // is set, this calls `hold`, which must start holding the call's batches back from gRPC.
  void Add(Call& call, const Terms& terms,
           const std::function<std::shared_ptr<HeldBatches>()>& hold);
  // Call this when a stream's write fails before any server has answered. gRPC may still restart
  // the stream by itself, and would then wait for ever for the remaining messages. The list cancels
  // the stream if it gets stuck in that way.
  void NoteFailedWrite(Call& call);
  // Unregisters `call`, and returns what became of it. Pass false for `failed` if the call
  // succeeded, or if the program destroyed the call without reading its status. Remove() then does
  // not work out whether the call was still waiting for a connection (Outcome::waiting).
  Outcome Remove(Call& call, bool failed);

  // Applies the supervisor's latest Report, which says whether calls may proceed, must wait or must
  // fail. After a report with Admission::kEnded, later ones are ignored.
  void OnReport(const Report& report);
  // Ends the waiting calls of `member`, a channel that has been closed. Other channels that share
  // the connection are unaffected.
  void NoteMemberLeft(const MemberState& member);
  // Returns a summary of the calls that are waiting for a connection.
  Demand ReadDemand();
  // Returns false if redial must not reconnect yet, because gRPC could then send a call before
  // on_connect or the health check had finished.
  bool IsClearToConnect();
  // Returns the counts of calls, for the metrics.
  CallCounts counts();

 private:
  using Stage = Call::Stage;
  struct DeferredActions;
  // The results of MayBeSending() and AllSocketsHaveClosed(), computed once for each Sweep().
  struct Connectivity {
    bool may_be_sending;
    bool all_sockets_have_closed;
  };

  // Returns true if gRPC might have a live connection, given the channel's `state`. Any call that
  // has been passed to gRPC might then be on its way to a server.
  bool MayBeSending(ChannelState state) const;
  // Whether no call can be under way, because every socket that could carry one has closed.
  bool AllSocketsHaveClosed(ChannelState state) const;
  bool IsWaiting(const Call& call) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasWaitedEnough(const Call& call) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CountAsWaiting(Call& call, Stage stage, int64_t uses) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Admission AdmissionOf(const Call& call) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // A channel that joined a shared connection can have its own timeout (a FirstWait). Returns that
  // timeout if it limits how long `call` waits, or null if the supervisor's timeout applies
  // instead.
  const FirstWait* OwnBudgetOf(const Call& call) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::shared_ptr<const Diagnosis> Diagnose(const Call& call) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Passes held-back calls on to gRPC if the connection is now ready for them, and fails calls
  // whose wait for a connection has reached its limit.
  void Review();
  void Review(Call& call, DeferredActions& actions) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // The periodic check of all calls, run by a timer. When a connection closes, gRPC can keep calls
  // queued for the next connection. Sweep() finds those calls, and counts them as waiting. gRPC
  // also restarts queued streams by itself, which can stall a stream or lose one of its messages.
  // Sweep() cancels the streams that are at risk.
  void Sweep();
  void Sweep(Call& call, const Connectivity& now, DeferredActions& actions)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CutIfStuckAfterFailedWrite(Call& call, const Connectivity& now, DeferredActions& actions)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Marks the call as waiting (kStranded) if it has turned out to be in gRPC's queue after its
  // connection closed. Returns true if the call is now waiting for a connection.
  bool FindOutIfWaiting(Call& call, const Connectivity& now, DeferredActions& actions)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // gRPC has queued `call`, and will send it as soon as it reconnects. This cancels the call if:
  // - calls must not be sent until the on_connect callback or the health check has finished; or
  // - the call is a stream with a write outstanding. gRPC resends a stream's earlier messages on
  //   the new connection, and can lose the outstanding message while doing so.
  void EndIfUnsafeToSend(Call& call, DeferredActions& actions)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SweepLater() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WarnOfHeldCalls();
  void WarnOfHeldCallsAt(Time time) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<const Plan> plan_;
  const std::shared_ptr<SupervisorRunner> runner_;
  ChannelSockets& sockets_ = runner_->hand_off()->sockets();
  std::function<ChannelState()> channel_state_;
  Mutex mutex_;
  // The calls, in the order in which they were added.
  std::list<Call*> calls_ ABSL_GUARDED_BY(mutex_);
  Report report_ ABSL_GUARDED_BY(mutex_);
  bool has_new_held_ ABSL_GUARDED_BY(mutex_) = false;
  Job next_sweep_ ABSL_GUARDED_BY(mutex_);
  Job next_warning_ ABSL_GUARDED_BY(mutex_);
  // Calls get serial numbers, from 1, as they begin to wait for a connection. This is the highest
  // number so far.
  int64_t latest_number_ ABSL_GUARDED_BY(mutex_) = 0;
  // The highest serial number given to a call that is to fail after one failed connection attempt.
  int64_t latest_impatient_number_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t calls_waited_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t calls_failed_waiting_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_CALL_LIST_H_
