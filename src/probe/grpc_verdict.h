#ifndef REDIAL_PROBE_GRPC_VERDICT_H_
#define REDIAL_PROBE_GRPC_VERDICT_H_

#include <memory>

#include "dial/driver.h"
#include "options/destination.h"

namespace redial::internal {

// As ProbeTools::AskGrpc. If the route is one that gRPC would not take by itself, its channel is
// given a socket that does take it. Loop only.
Job AskGrpcOnRoute(std::shared_ptr<const Destination> to, std::shared_ptr<const ProbeTools> tools,
                   AddressObservation* seen, Depth depth, Task on_done);

}  // namespace redial::internal

#endif  // REDIAL_PROBE_GRPC_VERDICT_H_
