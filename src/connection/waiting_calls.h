#ifndef REDIAL_CONNECTION_WAITING_CALLS_H_
#define REDIAL_CONNECTION_WAITING_CALLS_H_

#include <memory>

#include <grpcpp/support/client_interceptor.h>

namespace redial::internal {

class Supervisor;

// The first interceptor of a supervised channel. It holds a call begun during an outage before gRPC
// sees it, so that nothing is ever sent twice, and leaves a call on a connected channel alone. The
// factory lives as long as the channel, and closes the supervisor when it goes.
std::unique_ptr<grpc::experimental::ClientInterceptorFactoryInterface> MakeWaitingCallFactory(
    std::shared_ptr<Supervisor> supervisor);

}  // namespace redial::internal

#endif  // REDIAL_CONNECTION_WAITING_CALLS_H_
