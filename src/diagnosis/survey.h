#ifndef REDIAL_DIAGNOSIS_SURVEY_H_
#define REDIAL_DIAGNOSIS_SURVEY_H_

#include <memory>
#include <optional>
#include <vector>

#include "diagnosis/lookup.h"
#include "diagnosis/observation.h"
#include "diagnosis/probe.h"
#include "options/plan.h"

namespace redial::internal {

class Trial;

// Observes all of a target's addresses at once. It contacts only those, or their proxy. Destroying
// it abandons whatever is under way. Loop only.
class Survey {
 public:
  enum class Depth {
    kKnock,  // DNS and TCP, until one port is open
    kFull,
  };

  // Unless done() when this returns, `on_done` runs within `limit`, and may destroy the survey.
  Survey(std::shared_ptr<const Plan> plan, Depth depth, absl::Duration limit, Task on_done);

  bool done() const { return done_; }
  Time began() const { return began_; }
  const Observation& seen() const { return seen_; }
  bool found_open_port() const;
  // seen(), and what this machine's listening sockets add to it.
  Observation Report() const;

 private:
  void OnResolved();
  void ProbeAll(const std::vector<Address>& addresses);
  void OnProbed(AddressObservation& seen);
  void StartTrial(AddressObservation& seen);
  void Update();

  const std::shared_ptr<const Plan> plan_;
  const Depth depth_;
  const Task on_done_;
  const Time began_ = Now();
  bool done_ = false;
  int unfinished_ = 0;
  Observation seen_;
  std::optional<Resolver> resolver_;
  std::vector<std::unique_ptr<Probe>> probes_;
  std::vector<std::shared_ptr<Trial>> trials_;
  Timer timer_;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_SURVEY_H_
