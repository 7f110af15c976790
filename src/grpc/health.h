#ifndef REDIAL_GRPC_HEALTH_H_
#define REDIAL_GRPC_HEALTH_H_

#include <memory>

#include <grpcpp/channel.h>

#include "net/driver.h"
#include "options/plan.h"
#include "runtime/system.h"

// Calls to grpc.health.v1. Dropping a job cancels its call. Each callback runs later, and may drop
// the job. Loop only.
namespace redial::internal {

// One call of Check, which ends within the attempt timeout.
Job CheckHealth(std::shared_ptr<const Plan> plan, std::shared_ptr<grpc::Channel> channel,
                OnHealth on_done);

// Reports each change, through Watch where the server has it and by polling elsewhere. Once a poll
// has failed, it reports no more.
Job FollowHealth(std::shared_ptr<const Plan> plan, std::weak_ptr<grpc::Channel> channel,
                 OnHealth on_change);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_HEALTH_H_
