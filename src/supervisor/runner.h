#ifndef REDIAL_SUPERVISOR_RUNNER_H_
#define REDIAL_SUPERVISOR_RUNNER_H_

#include <functional>
#include <memory>

#include "diagnosis/call_rules.h"
#include "dial/driver.h"
#include "dial/hand_off.h"
#include "log/event_log.h"
#include "log/repeat_filter.h"
#include "supervisor/metrics.h"
#include "supervisor/published_state.h"

namespace redial::internal {

class Certificates;
class Supervisor;

// Runs one connection's supervisor on the loop, for a driver, and lets other threads follow it.
// Thread-safe.
class SupervisorRunner : public std::enable_shared_from_this<SupervisorRunner> {
 public:
  // What a driver brings.
  struct Parts {
    std::shared_ptr<Driver> driver;
    std::shared_ptr<const ProbeTools> tools;
    std::shared_ptr<Certificates> certificates;  // null unless the options use `tls`
    // Runs on the loop after each update.
    std::function<void(const Report&)> on_report;
    // Thread-safe.
    std::function<CallCounts()> count_calls;
  };

  // The first wait counts from `began`.
  SupervisorRunner(std::shared_ptr<const Plan> plan, const Log& log, EventLog::Callback on_event,
                   Time began);
  SupervisorRunner(const SupervisorRunner&) = delete;
  SupervisorRunner& operator=(const SupervisorRunner&) = delete;
  ~SupervisorRunner();

  void Start(Parts parts);
  // Has the supervisor look at the channel and at the waiting calls soon.
  void Nudge();
  // Waiting calls go on just before the report that says so is published. Unless the report says
  // that it is ready, this blocks until the supervisor has looked again.
  void CatchUp();
  // Ends waits, and then supervision. It does not block.
  void BeginClose();
  // Waits a little, counted from `began`, for events to be delivered.
  void FinishClose(Time began) { log_.Close(began); }

  const PublishedState& state() const { return state_; }
  Counters counters(const CallCounts& calls) const;
  // Why a call that did not wait has failed, if redial knows more than its status says. That is
  // logged too. It could have been on any socket from number `first_socket` on.
  std::optional<Diagnosis> ExplainCall(FailedCall call, int64_t first_socket,
                                       bool channel_is_ready);
  // Logs a warning about the connection's use, once in the life of the process.
  void WarnOnce(const std::string& warning) const { log_.WarnOnce(warning); }
  // The channel's socket mutator must call it, and keep it alive.
  const std::shared_ptr<HandOff>& hand_off() const { return hand_off_; }

 private:
  struct Running;

  void Update();
  void LogFailedCall(Cause cause, const std::string& hint, Event::Level level);
  void Announce(Supervisor& supervisor);
  void Emit(Event event, std::function<std::string()> find_warning = nullptr);

  const std::shared_ptr<const Plan> plan_;
  const Time began_;
  const std::shared_ptr<HandOff> hand_off_;
  PublishedState state_;
  EventLog log_;
  // Held from publishing a report until its events are queued, so that Close delivers them.
  Mutex announcing_;
  mutable Mutex calls_mutex_;
  std::map<Cause, CallRepeatFilter> failed_calls_ ABSL_GUARDED_BY(calls_mutex_);
  std::unique_ptr<Running> running_;  // loop only; null before Start and after Close
};

// The state's diagnosis, with any warning about the server's port. That may be slow to find.
Diagnosis DiagnoseWithPort(const PublishedState& state);

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_RUNNER_H_
