#ifndef REDIAL_GRPC_CALL_LIST_H_
#define REDIAL_GRPC_CALL_LIST_H_

#include <atomic>
#include <list>
#include <memory>

#include <grpcpp/channel.h>

#include "grpc/held_call.h"
#include "supervisor/supervision.h"

namespace redial::internal {

// The message with which redial ends a waiting call. The caller gets the diagnosis in its place.
inline constexpr const char* kEndedWhileWaiting = "redial ended this call while it waited";

// The calls of one channel, from their first batch to their status. gRPC queues those that find no
// connection, and this ends them when they have waited long enough.
//
// gRPC does not say whether it has sent a call, and one that is under way must never be cut. So a
// call counts as waiting only if there was no connection when it began and has been none since, or
// if it is still unanswered when every socket that could have carried it has closed. Thread-safe.
class CallList : public std::enable_shared_from_this<CallList> {
 public:
  // What became of a call.
  struct Outcome {
    bool waiting = false;                     // it ended while it waited
    bool never_sent = false;                  // and that is certain to be all that it ever did
    std::shared_ptr<const Diagnosis> ending;  // set if this list ended it
    int64_t first_socket = 0;                 // the earliest that could have carried it
  };

  class Call {
   public:
    // The call keeps these up to date.
    std::atomic<int64_t> step = 0;    // changes with each batch, and is 0 while none is outstanding
    std::atomic<bool> heard = false;  // from a server
    std::atomic<bool> has_written = false;
    std::atomic<bool> is_writing = false;

   private:
    friend class CallList;
    static constexpr int64_t kNotWaiting = -1;

    // Whether it has had no connection, and one batch outstanding, since the last sweep.
    bool IsStuck(bool has_lost_connection);

    // The list's mutex guards these.
    std::list<Call*>::iterator place_;
    grpc_call* call_ = nullptr;  // with a reference
    Admission waits_through_ = Admission::kOpen;
    std::shared_ptr<HeldCall> held_;    // until it is let through
    int64_t waiting_at_ = kNotWaiting;  // the sockets' count of uses when it was found waiting
    int64_t first_socket_ = 0;
    bool waited_from_start_ = false;
    bool ended_at_start_ = false;
    bool write_failed_ = false;
    int64_t suspect_at_ = 0;  // its step at the last sweep, if it had lost its connection then
    bool counted_ = false;
    std::shared_ptr<const Diagnosis> ending_;
  };

  CallList(std::shared_ptr<Supervision> supervision, bool hands_off)
      : supervision_(std::move(supervision)), hands_off_(hands_off) {}
  // Before the first call.
  void SetChannel(std::weak_ptr<grpc::Channel> channel) { channel_ = std::move(channel); }

  // Before the call's first batch goes on. It waits while the admission is `waits_through` or
  // better. If it cannot go through now and `hold` is set, that is to make its HeldCall.
  void Add(Call& call, grpc::experimental::ClientRpcInfo& info, Admission waits_through,
           const std::function<std::shared_ptr<HeldCall>()>& hold);
  // The program has been told that a write failed, before any server had answered. gRPC may yet
  // start the stream again by itself, and wait for the rest of it for ever. This ends it then.
  void NoteFailedWrite(Call& call);
  // `failed` is false for a call that has succeeded or been abandoned, and needs no outcome.
  Outcome Remove(Call& call, bool failed);

  // Nothing follows kEnded.
  void OnReport(const Report& report);
  bool AnyIsWaiting();
  CallCounts counts();

 private:
  // Whether gRPC may be sending the calls that it has.
  bool MayBeSending(ChannelState state) const;
  void CountAsWaiting(Call& call, int64_t uses) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void Sweep(bool finds_stranded);
  std::shared_ptr<const Diagnosis> Diagnose() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void SweepLater() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const std::shared_ptr<Supervision> supervision_;
  ChannelSockets& sockets_ = supervision_->hand_off()->sockets();
  const bool hands_off_;
  std::weak_ptr<grpc::Channel> channel_;
  Mutex mutex_;
  std::list<Call*> calls_ ABSL_GUARDED_BY(mutex_);  // in the order of arrival
  Report report_ ABSL_GUARDED_BY(mutex_);
  bool has_new_held_ ABSL_GUARDED_BY(mutex_) = false;
  Job next_sweep_ ABSL_GUARDED_BY(mutex_);
  int64_t calls_waited_ ABSL_GUARDED_BY(mutex_) = 0;
  int64_t calls_failed_waiting_ ABSL_GUARDED_BY(mutex_) = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_GRPC_CALL_LIST_H_
