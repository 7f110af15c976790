#ifndef REDIAL_PROBE_HEALTH_H_
#define REDIAL_PROBE_HEALTH_H_

#include <functional>
#include <memory>

#include "dial/driver.h"
#include "options/plan.h"

// Checks and follows a server's health, for either driver. Each callback runs later, and may drop
// its job. Dropping a job cancels its call. Loop only.
namespace redial::internal {

using OnHealthReply = std::function<void(const HealthReply&)>;

// Makes the bare calls of grpc.health.v1 on one channel. None of them waits for a connection.
class HealthStub {
 public:
  virtual ~HealthStub() = default;

  virtual bool IsConnected() = 0;
  // Its deadline is the plan's attempt timeout.
  virtual Job Check(OnHealthReply on_end) = 0;
  // `on_response` gets each message of the stream, as if it were the reply to a Check.
  virtual Job Watch(OnHealthReply on_response, OnHealthReply on_end) = 0;
};

// One Check. It ends within the attempt timeout, even if one of the user's interceptors is stuck.
Job CheckHealth(std::shared_ptr<const Plan> plan, HealthStub& stub, OnHealth on_done);

// Reports each change, through Watch where the server has it and by polling elsewhere. Once a poll
// has failed, it reports no more.
Job FollowHealth(std::shared_ptr<const Plan> plan, std::shared_ptr<HealthStub> stub,
                 OnHealth on_change);

}  // namespace redial::internal

#endif  // REDIAL_PROBE_HEALTH_H_
