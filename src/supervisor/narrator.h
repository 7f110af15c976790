#ifndef REDIAL_SUPERVISOR_NARRATOR_H_
#define REDIAL_SUPERVISOR_NARRATOR_H_

#include <memory>
#include <optional>
#include <string>

#include "log/event_log.h"
#include "log/folder.h"
#include "options/plan.h"
#include "schedule/schedule.h"

namespace redial::internal {

// Decides which events tell one connection's story. Loop only.
class Narrator {
 public:
  Narrator(const Plan& plan, const Schedule& schedule, std::shared_ptr<EventLog> log)
      : plan_(plan), schedule_(schedule), log_(std::move(log)) {}

  // A lost connection is first mentioned here, so one that is replaced at once is not a failure.
  void Failed(const Diagnosis& failure);
  void GaveUp(const Diagnosis& failure);
  void Ready(const std::string& address, const std::optional<Address>& peer);
  void NewOutage() { folder_ = {}; }

 private:
  Event Draft(Event::Type type, Event::Level level) const;
  void TellFailure(Event event, const Diagnosis& failure);
  bool IsFallback(const Address& peer) const;

  const Plan& plan_;
  const Schedule& schedule_;
  const std::shared_ptr<EventLog> log_;
  Folder folder_;
  int64_t connections_ = 0;
  std::string last_address_;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_NARRATOR_H_
