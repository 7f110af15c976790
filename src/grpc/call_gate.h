#ifndef REDIAL_GRPC_CALL_GATE_H_
#define REDIAL_GRPC_CALL_GATE_H_

#include <memory>

#include "redial/options.h"

namespace redial::internal {

class ConnectionState;

// The first interceptor of a supervised channel. It has gRPC queue a call that finds no
// connection, and puts the diagnosis in the status of one that fails for want of one.
InterceptorFactories MakeCallGate(std::shared_ptr<ConnectionState> state);

// The last interceptor, for a channel that has the user's in between. It takes over the gate's work
// on the status, so that they see what the caller does.
InterceptorFactories MakeCallExplainer();

}  // namespace redial::internal

#endif  // REDIAL_GRPC_CALL_GATE_H_
