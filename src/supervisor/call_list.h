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

// The message with which redial ends a waiting call. The caller gets the diagnosis in its place.
inline constexpr const char* kEndedWhileWaiting = "redial ended this call while it waited";

// The batches of a call that the driver keeps back from gRPC. Thread-safe.
class HeldBatches {
 public:
  virtual ~HeldBatches() = default;

  // The first of these two decides. Each runs the user's interceptors, so neither is for the loop.
  virtual void Release() = 0;
  virtual void End(absl::StatusCode code, const char* message) = 0;
  // Whether the call was ended before gRPC could send it.
  virtual bool ended() const = 0;
};

// The C++ driver's calls on one connection, from their first batch to their status. gRPC queues
// those that find no connection, and this ends them when they have waited long enough.
//
// gRPC does not say whether it has sent a call, and one that is under way must never be cut. So a
// call counts as waiting only if there was no connection when it began and has been none since, or
// if it is still unanswered when every socket that could have carried it has closed. The second
// kind is called stranded. Thread-safe.
class CallList : public std::enable_shared_from_this<CallList> {
 public:
  // How one call is to be treated.
  struct Terms {
    // Unset for a call that on_connect makes, which never waits.
    std::optional<Patience> patience;
    // True if gRPC may run a retry policy for it.
    bool may_retry = false;
    // Set if its channel shares the connection. It must outlive the call.
    const MemberState* member = nullptr;
  };

  // What became of a call.
  struct Outcome {
    bool waiting = false;                     // it ended while it waited for a connection
    bool never_sent = false;                  // it is certain that no server has seen it
    std::shared_ptr<const Diagnosis> ending;  // set if this list ended it
    int64_t first_socket = 0;                 // the earliest that could have carried it
  };

  // One call. The driver implements the three methods, which run under the list's lock.
  class Call {
   public:
    virtual ~Call() = default;

    virtual const char* method() const = 0;
    // Of the channel on which the call was made, which may not be the one that the supervisor
    // works.
    virtual ChannelState channel_state() const = 0;
    // Gives a task that cancels the call in gRPC. It is run once, maybe after Remove() has
    // returned.
    virtual Task PrepareToCancel(absl::StatusCode code, const char* message) = 0;

    // The call's interceptor keeps these four up to date.

    // This changes with each batch, and is zero while none is outstanding.
    std::atomic<int64_t> step = 0;
    // True once metadata or a message has come from a server.
    std::atomic<bool> heard = false;
    // For a stream: whether any write has succeeded, and whether one is outstanding.
    std::atomic<bool> has_written = false;
    std::atomic<bool> is_writing = false;

   private:
    friend class CallList;

    enum class Stage {
      kWithGrpc,  // gRPC may be sending it, or may have queued it unseen
      kRefused,   // it had no time to wait, so this list ended it as it began
      kWaiting,   // it has had no connection since it began
      kStranded,  // it began on a connection, and was later found waiting
      kCut,       // this list has cancelled it as a stream that cannot be trusted to be whole
    };

    // What is noted when the call is found waiting, in stage kWaiting or kStranded.
    struct Wait {
      // Waiting calls are numbered from 1, and the report's Cutoffs say which have waited enough.
      int64_t number = 0;
      // ChannelSockets::times_used() then. If that has changed, the call may have been sent.
      int64_t times_sockets_used = 0;
      Time since;
      // The method's name, if the user is to be warned of a long wait and has not been yet.
      std::string method_to_warn_of;
    };

    // Each sweep calls this. True if the call has had no connection, and the same batch
    // outstanding, at this sweep and at the one before.
    bool IsStuck(bool has_lost_connection);
    // Whether gRPC is to fail it, by its retry policy, once its one attempt has failed.
    bool IsLeftToGrpc() const {
      return terms_.may_retry && terms_.patience == Patience::kOneAttempt;
    }

    // The list's mutex guards all that follow. The first three never change.
    std::list<Call*>::iterator place_;
    Terms terms_;
    int64_t first_socket_ = 0;  // the number of the earliest socket that could carry it

    Stage stage_ = Stage::kWithGrpc;
    Wait wait_;
    std::shared_ptr<HeldBatches> held_;          // set while its batches are kept from gRPC
    std::shared_ptr<const Diagnosis> ending_;    // set once this list has ended it for waiting
    std::optional<int64_t> step_at_last_sweep_;  // set if it had no connection then
    bool write_failed_ = false;                  // see NoteFailedWrite
  };

  CallList(std::shared_ptr<const Plan> plan, std::shared_ptr<SupervisorRunner> runner)
      : plan_(std::move(plan)), runner_(std::move(runner)) {}
  // Before the first call. `read_state` is for the channel that the supervisor works.
  void SetChannel(std::function<ChannelState()> read_state) {
    channel_state_ = std::move(read_state);
  }

  // Before the call's first batch goes on. If it cannot go through now and `hold` is set, that is
  // to keep its batches back.
  void Add(Call& call, const Terms& terms,
           const std::function<std::shared_ptr<HeldBatches>()>& hold);
  // The program has been told that a write failed, before any server had answered. gRPC may yet
  // start the stream again by itself, and wait for the rest of it for ever. This ends it then.
  void NoteFailedWrite(Call& call);
  // `failed` is false for a call that has succeeded or been abandoned, and needs no outcome.
  Outcome Remove(Call& call, bool failed);

  // Takes the supervisor's latest report. Once one has Admission::kEnded, later ones are ignored.
  void OnReport(const Report& report);
  // Ends the waiting calls of a channel that has been closed, while others go on.
  void NoteMemberLeft(const MemberState& member);
  // These two give the answers to the Driver's methods of the same names.
  Demand ReadDemand();
  bool IsClearToConnect();
  CallCounts counts();

 private:
  using Stage = Call::Stage;
  struct Findings;
  // What a sweep knows of the channel, as MayBeSending and AllSocketsHaveClosed give it.
  struct Connectivity {
    bool may_be_sending;
    bool all_sockets_have_closed;
  };

  // Whether gRPC may be sending the calls that it has.
  bool MayBeSending(ChannelState state) const;
  // Whether no call can be under way, because every socket that could carry one has closed.
  bool AllSocketsHaveClosed(ChannelState state) const;
  bool IsWaiting(const Call& call) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  bool HasWaitedEnough(const Call& call) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CountAsWaiting(Call& call, Stage stage, int64_t uses) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Admission AdmissionOf(const Call& call) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Null unless the call waits on the budget of its own channel, rather than the supervisor's.
  const FirstWait* OwnBudgetOf(const Call& call) const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  std::shared_ptr<const Diagnosis> Diagnose(const Call& call) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // Lets held calls go, and ends those that have waited long enough.
  void Review();
  void Review(Call& call, Findings& findings) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Looks for stranded calls, and for streams that gRPC would mishandle. A timer runs it.
  void Sweep();
  void Sweep(Call& call, const Connectivity& now, Findings& findings)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void CutIfStuckAfterFailedWrite(Call& call, const Connectivity& now, Findings& findings)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Counts the call as waiting if it has become stranded. Gives whether it is waiting now.
  bool FindOutIfWaiting(Call& call, const Connectivity& now, Findings& findings)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // For a call that waits in gRPC's queue, from which it would be sent at the next connection.
  void EndIfUnsafeToSend(Call& call, Findings& findings) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SweepLater() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void WarnOfHeldCalls();
  void WarnOfHeldCallsAt(Time time) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<const Plan> plan_;
  const std::shared_ptr<SupervisorRunner> runner_;
  ChannelSockets& sockets_ = runner_->hand_off()->sockets();
  std::function<ChannelState()> channel_state_;
  Mutex mutex_;
  std::list<Call*> calls_ ABSL_GUARDED_BY(mutex_);  // in the order of arrival
  Report report_ ABSL_GUARDED_BY(mutex_);
  bool has_new_held_ ABSL_GUARDED_BY(mutex_) = false;
  Job next_sweep_ ABSL_GUARDED_BY(mutex_);
  Job next_warning_ ABSL_GUARDED_BY(mutex_);
  int64_t latest_number_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t latest_impatient_number_ ABSL_GUARDED_BY(mutex_) = 0;  // of a kOneAttempt call
  int64_t calls_waited_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t calls_failed_waiting_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_CALL_LIST_H_
