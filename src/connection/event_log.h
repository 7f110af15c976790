#ifndef REDIAL_CONNECTION_EVENT_LOG_H_
#define REDIAL_CONNECTION_EVENT_LOG_H_

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "redial/event.h"
#include "redial/options.h"
#include "route/address.h"
#include "runtime/serial_queue.h"

namespace redial::internal {

// Delivers one connection's events to its logger and its callback: in order, one at a time, and on
// workers, so that neither can hold up the loop or another connection. Thread-safe.
class EventLog {
 public:
  using Callback = std::function<void(const Event&)>;

  EventLog(const Log& log, Callback callback);

  // With `peer`, the event gains a warning if that port is shared.
  void Emit(Event event, std::optional<Address> peer = std::nullopt);
  // Waits a little, counted from `began`, for earlier events to be delivered. No callback starts
  // afterwards.
  void Close(Time began);

 private:
  const std::shared_ptr<const Log> log_;
  const SignalMask signals_;
  std::shared_ptr<SerialQueue> lines_;  // shared by all that write to the same logger
  std::shared_ptr<SerialQueue> calls_;
  std::mutex mutex_;
  std::shared_ptr<const Callback> callback_;
};

// Writes a warning that belongs to no connection, once in the life of the process.
void WarnOnce(const Log& log, const std::string& warning);

}  // namespace redial::internal

#endif  // REDIAL_CONNECTION_EVENT_LOG_H_
