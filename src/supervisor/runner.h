#ifndef REDIAL_SUPERVISOR_RUNNER_H_
#define REDIAL_SUPERVISOR_RUNNER_H_

#include <atomic>
#include <functional>
#include <memory>
#include <vector>

#include "diagnosis/call_rules.h"
#include "dial/driver.h"
#include "dial/hand_off.h"
#include "log/event_log.h"
#include "log/repeat_filter.h"
#include "runtime/loop.h"
#include "supervisor/metrics.h"
#include "supervisor/published_state.h"

namespace redial::internal {

class Certificates;
class Supervisor;

// Runs one connection's Supervisor on the event loop, and publishes its reports and events to other
// threads. Thread-safe.
class SupervisorRunner : public std::enable_shared_from_this<SupervisorRunner> {
 public:
  // What the language binding (C++ or Python) supplies to Start().
  struct Parts {
    std::shared_ptr<Driver> driver;
    std::shared_ptr<const ProbeTools> tools;
    std::shared_ptr<Certificates> certificates;  // null unless the options use `tls`
    // Called on the event-loop thread after each Supervisor::Update(), with the new state.
    std::function<void(const Report&)> on_report;
    // Returns the counts of calls, for the metrics. It must be thread-safe.
    std::function<CallCounts()> count_calls;
    // False if nobody reads the "ready" event of a first connection that had no trouble. Leaving
    // that event out saves waking the thread that delivers events.
    bool wants_routine_ready = true;
  };

  // The timeout for the first connection counts from `began`.
  SupervisorRunner(std::shared_ptr<const Plan> plan, const Log& log, EventLog::Callback on_event,
                   Time began);
  SupervisorRunner(const SupervisorRunner&) = delete;
  SupervisorRunner& operator=(const SupervisorRunner&) = delete;
  ~SupervisorRunner();

  void Start(Parts parts);
  // Schedules a Supervisor::Update(), which rereads the channel's state and the waiting calls.
  void Nudge();
  // Brings the published report up to date. Waiting calls are released just before the "ready"
  // report is published, so a caller whose call has succeeded could otherwise read "not ready".
  //
  // Blocks until the supervisor has run another update. Returns at once if the report already says
  // that the connection is ready or has ended, or if called on the event-loop thread.
  void CatchUp();
  // Wakes the threads that wait for the connection, and then stops the supervisor. Does not block.
  // `run_on_loop` runs the stopping task on the event loop. The default, Post(), queues the task. A
  // caller that holds no lock may pass Dispatch() instead. If the loop is idle, Dispatch() runs the
  // task on the calling thread, which saves waking the loop's thread.
  void BeginClose(void (*run_on_loop)(Task) = Post);
  // Waits briefly for queued log events to reach the logger and the user's on_event callback. The
  // time limit counts from `began`, when the caller began closing the connection.
  void FinishClose(Time began) { log_.Close(began); }
  // Whether any event has been queued for the logger and the user's on_event callback.
  bool has_emitted() const { return has_emitted_; }

  const PublishedState& state() const { return state_; }
  Counters counters(const CallCounts& calls) const;
  // Explains a failed call that was not waiting for a connection. If redial knows more than the
  // call's status says, logs the diagnosis and returns it. Otherwise returns nullopt.
  // `first_socket` is the number of the earliest socket that could have carried the call.
  std::optional<Diagnosis> ExplainCall(FailedCall call, int64_t first_socket,
                                       bool channel_is_ready);
  // Logs `warning`, which is about how the program uses the connection, unless this process has
  // logged it already.
  void WarnOnce(const std::string& warning) const { log_.WarnOnce(warning); }
  // Returns the HandOff, which passes redial's connected sockets to gRPC. The channel's socket
  // mutator must call HandOff::Mutate(), and must keep the HandOff alive.
  const std::shared_ptr<HandOff>& hand_off() const { return hand_off_; }

 private:
  struct Running;

  void Update();
  void LogFailedCall(Cause cause, const std::string& hint, Event::Level level,
                     bool channel_is_ready);
  void EmitFailedCalls() ABSL_EXCLUSIVE_LOCKS_REQUIRED(announcing_);
  void Announce(Supervisor& supervisor);
  void Emit(Event event, std::function<std::string()> find_warning = nullptr);

  const std::shared_ptr<const Plan> plan_;
  const Time began_;
  const std::shared_ptr<HandOff> hand_off_;
  PublishedState state_;
  EventLog log_;
  std::atomic<bool> has_emitted_ = false;
  // This mutex is held from publishing a report until that report's events are queued. BeginClose()
  // takes it too, so a thread that sees the report and then closes the connection does not lose
  // those events.
  Mutex announcing_;
  // "call_failed" events that are held back until the supervisor has seen their connection.
  std::vector<Event> failed_calls_to_emit_ ABSL_GUARDED_BY(announcing_);
  mutable Mutex calls_mutex_;
  std::map<Cause, CallRepeatFilter> failed_calls_ ABSL_GUARDED_BY(calls_mutex_);
  // Null before Start() and after BeginClose(). Use only on the event-loop thread.
  std::unique_ptr<Running> running_;
};

// Returns the state's diagnosis, with a warning if the server's port is shared with another
// listener. Checking the port may be slow.
Diagnosis DiagnoseWithPort(const PublishedState& state);

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_RUNNER_H_
