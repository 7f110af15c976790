#ifndef REDIAL_DIAGNOSIS_HEALTH_H_
#define REDIAL_DIAGNOSIS_HEALTH_H_

#include <functional>
#include <memory>

#include "diagnosis/observation.h"
#include "options/plan.h"

namespace redial::internal {

// One call of grpc.health.v1.Health/Check. Destroying it cancels the call. Loop only.
class HealthCheck {
 public:
  // `on_done` runs later, and may destroy the check.
  HealthCheck(std::shared_ptr<const Plan> plan, std::shared_ptr<grpc::Channel> channel,
              std::function<void(const Health&)> on_done);
  HealthCheck(const HealthCheck&) = delete;
  HealthCheck& operator=(const HealthCheck&) = delete;
  ~HealthCheck();

 private:
  struct Call;
  std::shared_ptr<Call> call_;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_HEALTH_H_
