#ifndef REDIAL_GRPC_HEALTH_STUB_H_
#define REDIAL_GRPC_HEALTH_STUB_H_

#include <memory>

#include <grpcpp/channel.h>

#include "probe/health.h"

namespace redial::internal {

// The core's HealthStub, for a grpc::Channel. Only a call that is under way keeps the channel
// alive. If the channel has gone, a call never ends.
std::shared_ptr<HealthStub> MakeHealthStub(std::shared_ptr<const Plan> plan,
                                           std::weak_ptr<grpc::Channel> channel);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_HEALTH_STUB_H_
