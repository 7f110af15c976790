#ifndef REDIAL_PROBE_GRPC_VERDICT_H_
#define REDIAL_PROBE_GRPC_VERDICT_H_

#include <memory>

#include "dial/driver.h"
#include "options/destination.h"

namespace redial::internal {

// Like ProbeTools::AskGrpc(). If the route has a proxy tunnel or a source address, which gRPC would
// not use by itself, redial connects the socket and hands it to gRPC's channel. Use only on the
// event-loop thread.
Job AskGrpcOnRoute(std::shared_ptr<const Destination> to, std::shared_ptr<const ProbeTools> tools,
                   AddressObservation* seen, Depth depth, Task on_done);

}  // namespace redial::internal

#endif  // REDIAL_PROBE_GRPC_VERDICT_H_
