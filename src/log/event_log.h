#ifndef REDIAL_LOG_EVENT_LOG_H_
#define REDIAL_LOG_EVENT_LOG_H_

#include <functional>
#include <memory>
#include <string>

#include "redial/event.h"
#include "redial/log.h"
#include "runtime/serial_queue.h"

namespace redial::internal {

// Delivers one connection's events to its logger and its callback: in order, one at a time, and on
// worker threads, so that neither can hold up the event loop or another connection. Thread-safe.
class EventLog {
 public:
  using Callback = std::function<void(const Event&)>;

  EventLog(const Log& log, Callback callback);

  // Queues `event` for delivery. If the event has no warning yet, `find_warning` is called to
  // supply one. It runs on a worker thread, so it may be slow.
  void Emit(Event event, std::function<std::string()> find_warning = nullptr);
  // Calls the free function WarnOnce() with this log's settings.
  void WarnOnce(const std::string& warning) const;
  // Waits for the queued events to be delivered, and then disables the callback. No callback starts
  // after Close() returns. `began` is the time at which the caller began to close the connection.
  // The wait ends at most a second after `began`, even if some events are still queued.
  void Close(Time began);

 private:
  const std::shared_ptr<const Log> log_;
  const SignalMask signals_;
  // The queue that writes log lines. All EventLogs that write to the same logger share one queue.
  std::shared_ptr<SerialQueue> lines_;
  std::shared_ptr<SerialQueue> calls_;
  Mutex mutex_;
  std::shared_ptr<const Callback> callback_ ABSL_GUARDED_BY(mutex_);
};

// Writes a warning that belongs to no connection, once in the life of the process.
void WarnOnce(const Log& log, const std::string& warning);

}  // namespace redial::internal

#endif  // REDIAL_LOG_EVENT_LOG_H_
