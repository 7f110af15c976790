#ifndef REDIAL_LOG_EVENT_EMITTER_H_
#define REDIAL_LOG_EVENT_EMITTER_H_

#include <optional>
#include <utility>
#include <vector>

#include "diagnosis/report.h"
#include "log/repeat_filter.h"
#include "options/destination.h"
#include "redial/event.h"

namespace redial::internal {

// Turns the changes in one connection's state into events for the log and the user's callback. Each
// method reads the current contents of `report`.
class EventEmitter {
 public:
  EventEmitter(const Destination& to, const Report& report) : to_(to), report_(report) {}

  // Call after a failed attempt. The loss of a connection is not reported until this is called. So
  // if the first attempt to reconnect succeeds at once, no failure is logged.
  void Failed(Time now, std::optional<absl::Duration> delay);
  void GaveUp(Time now);
  void Ready(Time now);
  void NewWait() { repeats_ = {}; }

  std::vector<Event> Take() { return std::exchange(events_, {}); }

 private:
  Event Draft(Event::Type type, Event::Level level, Time now) const;
  void AddFailure(Event event);
  bool IsFallback(const Address& peer) const;

  const Destination& to_;
  const Report& report_;
  RepeatFilter repeats_;
  std::optional<Address> previous_peer_;
  std::vector<Event> events_;
};

}  // namespace redial::internal

#endif  // REDIAL_LOG_EVENT_EMITTER_H_
