#ifndef REDIAL_DIAGNOSIS_TRIAL_H_
#define REDIAL_DIAGNOSIS_TRIAL_H_

#include <memory>

#include "diagnosis/health.h"
#include "diagnosis/observation.h"
#include "options/plan.h"
#include "runtime/system.h"

namespace redial::internal {

// Tries one address with a gRPC channel of its own. Only gRPC can say whether the user's
// credentials accept a server, and only a channel with one address says it of the right one.
// Loop only. Dropping the last reference abandons the trial.
class Trial : public std::enable_shared_from_this<Trial> {
 public:
  // Fills in `seen`, then runs `on_done`, which may drop the trial.
  static std::shared_ptr<Trial> Start(std::shared_ptr<const Plan> plan, AddressObservation* seen,
                                      Task on_done);

 private:
  void OnState();
  void AskHealth(bool connected);

  std::shared_ptr<const Plan> plan_;
  AddressObservation* seen_ = nullptr;
  Task on_done_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<HealthCheck> health_;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_TRIAL_H_
