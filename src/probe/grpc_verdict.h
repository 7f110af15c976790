#ifndef REDIAL_PROBE_GRPC_VERDICT_H_
#define REDIAL_PROBE_GRPC_VERDICT_H_

#include <memory>

#include "dial/driver.h"
#include "options/destination.h"

namespace redial::internal {

// Tests whether gRPC can connect to the address in `seen`, using a temporary channel. If `depth` is
// kCall, also makes a health check call. Records the outcome in `seen`, and then runs `on_done`.
// The route in `to` may have a proxy tunnel or a source address, which gRPC would not use by
// itself. In that case redial connects the socket and hands it to the channel. Use only on the
// event-loop thread.
Job AskGrpcOnRoute(std::shared_ptr<const Destination> to, std::shared_ptr<const ProbeTools> tools,
                   AddressObservation* seen, Depth depth, Task on_done);

}  // namespace redial::internal

#endif  // REDIAL_PROBE_GRPC_VERDICT_H_
