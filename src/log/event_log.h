#ifndef REDIAL_LOG_EVENT_LOG_H_
#define REDIAL_LOG_EVENT_LOG_H_

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "redial/event.h"
#include "redial/options.h"

namespace redial::internal {

// Delivers one connection's events to its logger and its callback: in order, one at a time, and on
// a worker, so that neither can hold up the loop or another connection. Thread-safe.
class EventLog : public std::enable_shared_from_this<EventLog> {
 public:
  using Callback = std::function<void(const Event&)>;

  EventLog(Log log, Callback callback);

  // `find_warning`, if given, runs on the worker and fills in the event's warning.
  void Emit(Event event, std::function<std::string()> find_warning = nullptr);
  // Waits a little for earlier events to be delivered, unless on one of redial's threads. No
  // callback starts afterwards.
  void Finish();

 private:
  struct Item {
    Event event;
    std::function<std::string()> find_warning;
  };

  void DeliverNext();
  void Write(const Event& event) const;

  const Log log_;
  std::mutex mutex_;
  std::condition_variable idle_;
  std::shared_ptr<const Callback> callback_;
  std::list<Item> queue_;
  bool delivering_ = false;
};

}  // namespace redial::internal

#endif  // REDIAL_LOG_EVENT_LOG_H_
