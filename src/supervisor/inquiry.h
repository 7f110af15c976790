#ifndef REDIAL_SUPERVISOR_INQUIRY_H_
#define REDIAL_SUPERVISOR_INQUIRY_H_

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "diagnosis/survey.h"
#include "options/plan.h"
#include "redial/diagnosis.h"

namespace redial::internal {

// Runs one connection's knocks and surveys, and keeps the best current account of why it is down.
// Loop only.
class Inquiry {
 public:
  enum class Outcome {
    kOpen,      // a knock found an open port
    kDeclined,  // a knock failed, and showed why
    kSilent,    // a knock got no answer
    kWorks,     // a survey found an address that works
    kFailed,    // a survey found none
  };

  // `on_outcome` may run inside Knock and Diagnose. `after` follows it when it runs later.
  Inquiry(std::shared_ptr<const Plan> plan, std::function<void(Outcome)> on_outcome, Task after)
      : plan_(std::move(plan)), on_outcome_(std::move(on_outcome)), after_(std::move(after)) {}

  // Whether a knock is possible, and would go unseen by the server.
  bool can_knock() const;
  // Replaces any knock under way.
  void Knock();
  // Whether a knock has its addresses, and waits for one of them to answer.
  bool knock_unanswered() const;
  // Starts a full survey, unless one is under way or too many other connections have one.
  void Diagnose();
  // Starts a survey that was put off, and takes a probe that is overdue as silent. True if
  // it did the latter.
  bool Review();
  // Makes sure that there is a failure to report.
  void Conclude(bool attempt_unanswered);
  // Takes the result of a health check, or of one that has no answer yet.
  void Record(const Health& health, const std::optional<Address>& peer);
  // Abandons everything, and forgets the failure.
  void Reset();

  // Has no cause until one is known.
  const Diagnosis& failure() const { return failure_; }
  // Goes up whenever failure() changes.
  int64_t version() const { return version_; }
  // False while the cause may be no more than a slow network or a server that has just started.
  bool worth_logging() const { return failure_.cause && worth_logging_; }

 private:
  void OnKnocked();
  void OnSurveyed();
  std::unique_ptr<Survey> TakeSurvey();
  void Believe(const Observation& seen, bool worth_logging);

  const std::shared_ptr<const Plan> plan_;
  const std::function<void(Outcome)> on_outcome_;
  const Task after_;
  std::unique_ptr<Survey> knock_;
  std::unique_ptr<Survey> survey_;
  bool survey_wanted_ = false;
  bool worked_before_ = false;

  Diagnosis failure_;
  int64_t version_ = 0;
  bool worth_logging_ = false;
  Time believed_at_;
  absl::Duration took_;            // to observe the failure
  std::vector<int> knock_errors_;  // if it came from a knock
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_INQUIRY_H_
