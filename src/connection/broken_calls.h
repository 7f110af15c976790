#ifndef REDIAL_CONNECTION_BROKEN_CALLS_H_
#define REDIAL_CONNECTION_BROKEN_CALLS_H_

#include <grpcpp/client_context.h>
#include <grpcpp/support/status.h>

#include "connection/link.h"

// Explains a call that gRPC had, and that failed because of its connection.
namespace redial::internal {

// Whether gRPC might have made up this status itself, with no word from the server.
bool MayBeConnectionFailure(const grpc::Status& status);

// Waits a moment for the supervisor to learn what happened, puts that in `status`, and runs `done`
// on a worker. A status that was the server's after all is left alone. `disconnections` is the
// connection's count when the call began.
void ExplainBrokenCall(const std::shared_ptr<Link>& link, int64_t disconnections,
                       const grpc::ClientContext& context, grpc::Status& status, Task done);

}  // namespace redial::internal

#endif  // REDIAL_CONNECTION_BROKEN_CALLS_H_
