#ifndef REDIAL_PROBE_HEALTH_H_
#define REDIAL_PROBE_HEALTH_H_

#include <functional>
#include <memory>

#include "dial/driver.h"
#include "options/plan.h"

// Checks and follows a server's health, for both the C++ and the Python driver. Each function here
// that takes a callback returns a Job handle before the callback runs. Destroying the handle
// cancels the call, and the callback itself may destroy it. Use only on the event-loop thread.
namespace redial::internal {

using OnHealthReply = std::function<void(const HealthReply&)>;

// Makes single grpc.health.v1 RPCs on one channel, and reports their raw results. The RPCs do not
// wait for a connection.
class HealthStub {
 public:
  virtual ~HealthStub() = default;

  virtual bool IsConnected() = 0;
  // Calls Check, with the plan's attempt timeout as the deadline.
  virtual Job Check(OnHealthReply on_end) = 0;
  // `on_response` gets each message of the stream, as if it were the reply to a Check.
  virtual Job Watch(OnHealthReply on_response, OnHealthReply on_end) = 0;
};

// Makes one Check call. It ends within the attempt timeout, even if one of the user's interceptors
// is stuck.
Job CheckHealth(std::shared_ptr<const Plan> plan, HealthStub& stub, OnHealth on_done);

// Reports each change in the server's health, through Watch if the server implements it and
// otherwise by polling Check. When a Watch stream ends for any reason, a Check follows. If a Check
// does not find the server healthy (NOT_SERVING or an RPC error, say), reports that and stops.
Job FollowHealth(std::shared_ptr<const Plan> plan, std::shared_ptr<HealthStub> stub,
                 OnHealth on_change);

}  // namespace redial::internal

#endif  // REDIAL_PROBE_HEALTH_H_
