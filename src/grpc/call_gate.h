#ifndef REDIAL_GRPC_CALL_GATE_H_
#define REDIAL_GRPC_CALL_GATE_H_

#include <memory>

#include "redial/options.h"

namespace redial::internal {

class ConnectionState;

// Makes the "gate", the first interceptor on a channel that redial keeps connected. The gate makes
// gRPC queue a call that finds no connection. If the call then fails for lack of a connection, the
// gate puts the diagnosis in the call's status.
InterceptorFactories MakeCallGate(std::shared_ptr<ConnectionState> state);

// Makes the last interceptor, for a channel that also has the user's interceptors. It rewrites the
// status on the gate's behalf, so that the user's interceptors see the same status as the caller.
InterceptorFactories MakeCallExplainer();

}  // namespace redial::internal

#endif  // REDIAL_GRPC_CALL_GATE_H_
