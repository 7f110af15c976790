#ifndef REDIAL_CONNECTION_CALL_GATE_H_
#define REDIAL_CONNECTION_CALL_GATE_H_

#include <memory>

#include "redial/options.h"

namespace redial::internal {

class Link;

// The first interceptor of a supervised channel. It holds a call that begins during an outage, and
// puts the diagnosis in the status of one that fails for want of a connection.
InterceptorFactories MakeCallGate(std::shared_ptr<Link> link);

// The last interceptor, for a channel that has the user's in between. It takes over the gate's work
// on the status, so that they see what the caller does.
InterceptorFactories MakeCallExplainer();

}  // namespace redial::internal

#endif  // REDIAL_CONNECTION_CALL_GATE_H_
