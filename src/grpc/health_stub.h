#ifndef REDIAL_GRPC_HEALTH_STUB_H_
#define REDIAL_GRPC_HEALTH_STUB_H_

#include <memory>

#include <grpcpp/channel.h>

#include "probe/health.h"

namespace redial::internal {

// Returns a HealthStub that makes its calls on `channel`. Only a call that is under way keeps the
// channel alive. A call started after the channel has been destroyed never runs its callback.
std::shared_ptr<HealthStub> MakeHealthStub(std::shared_ptr<const Plan> plan,
                                           std::weak_ptr<grpc::Channel> channel);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_HEALTH_STUB_H_
