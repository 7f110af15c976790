#include <future>

#include "connection/open.h"
#include "diagnosis/explain.h"
#include "diagnosis/listeners.h"
#include "diagnosis/survey.h"
#include "redial/redial.h"

namespace redial {
namespace {

using internal::Observation;
using internal::Plan;
using internal::Survey;

Observation Observe(const std::shared_ptr<const Plan>& plan) {
  const Options& options = plan->options;
  const absl::Duration limit = options.timeout == absl::ZeroDuration()
                                   ? options.attempt_timeout
                                   : std::min(options.timeout, options.attempt_timeout);
  struct Job {
    std::unique_ptr<Survey> survey;
    std::promise<Observation> result;
  };
  const auto job = std::make_shared<Job>();
  std::future<Observation> result = job->result.get_future();
  internal::Post([job, plan, limit] {
    const auto finish = [job] { job->result.set_value(std::exchange(job->survey, {})->Report()); };
    job->survey = std::make_unique<Survey>(plan, Survey::Depth::kFull, limit, finish);
    if (job->survey->done()) finish();
  });
  return result.get();
}

}  // namespace

absl::StatusOr<Diagnosis> Check(std::string_view target, const Options& options) {
  const internal::Time began = internal::Now();
  const auto plan = internal::Prepare(target, options);
  if (!plan.ok()) return plan.status();
  // So that Check refuses exactly what Connect does.
  if (const auto made = internal::Assemble(*plan, {}, began); !made.ok()) return made.status();
  const Observation seen = Observe(*plan);
  Diagnosis diagnosis = internal::Explain(**plan, seen);
  for (const internal::AddressObservation& one : seen.addresses) {
    if (one.connect_error == 0 && diagnosis.warning.empty() && !(*plan)->route.proxy) {
      diagnosis.warning = internal::SharedPortWarning(*one.address);
    }
  }
  diagnosis.attempts = 1;
  diagnosis.elapsed = internal::Now() - began;
  return diagnosis;
}

absl::Status ValidateTarget(std::string_view target) {
  return internal::ParseTarget({target.data(), target.size()}).status();
}

}  // namespace redial
