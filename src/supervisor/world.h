#ifndef REDIAL_SUPERVISOR_WORLD_H_
#define REDIAL_SUPERVISOR_WORLD_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "probe/observer.h"
#include "redial/event.h"
#include "runtime/system.h"
#include "supervisor/report.h"

namespace redial::internal {

// Numbers each thing that a supervisor asks for. The result carries the number back, so one that
// belongs to an earlier attempt, or an earlier step of this one, is never taken for a later one's.
using RequestId = int64_t;

// The inputs of a supervisor.
struct TimePassed {};
struct LookedUp {
  RequestId request;
  Lookup lookup;
  bool last;  // no fuller answer will follow
};
struct Knocked {
  RequestId request;
  Observation seen;
  std::optional<Address> choice;
};
struct Probed {
  RequestId request;
  Observation seen;
};
struct DialFailed {
  RequestId request;
  bool silent;  // it used up the time that gRPC allowed it
};
// These two alternate. A connection can come without a Dial: gRPC may dial for itself, as it does
// for a call that was begun at a break.
struct Connected {
  std::optional<Address> peer;
};
struct Disconnected {
  bool answered;  // the server answered a call on it
};
struct HealthSeen {
  RequestId request;
  Health health;
};
struct OnConnectReturned {
  RequestId request;
  std::optional<std::string> error;
};
struct CallHeld {};
struct CloseAsked {};

using Input = std::variant<TimePassed, LookedUp, Knocked, Probed, DialFailed, Connected,
                           Disconnected, HealthSeen, OnConnectReturned, CallHeld, CloseAsked>;

// All that a supervisor can do or know. No method blocks, or calls the supervisor: results are
// queued as inputs. Dropping a job abandons it, though its result may be in the queue already.
class World {
 public:
  virtual ~World() = default;

  virtual Time Now() = 0;
  // Replaces the earlier setting. Ends in TimePassed.
  virtual void WakeAt(Time at) = 0;

  virtual Job LookUp(RequestId request) = 0;
  virtual std::unique_ptr<Observer> Knock(RequestId request, KnockOrder order) = 0;
  virtual std::unique_ptr<Observer> Probe(RequestId request, ProbeOrder order) = 0;

  // Ends in Connected or DialFailed. See Dialer for both of these.
  virtual void Dial(RequestId request, const std::optional<Address>& address, bool patient) = 0;
  virtual void Park() = 0;

  virtual Job CheckHealth(RequestId request) = 0;
  virtual Job FollowHealth(RequestId request) = 0;
  virtual Job RunOnConnect(RequestId request) = 0;

  virtual bool CallsAreHeld() = 0;
  // Says whether this connection is polling a loopback port, and gives how many in the process are.
  virtual int CountLocalPollers(bool polling) = 0;
  // The events have no time or target yet.
  virtual void Publish(const Report& report, std::vector<Event> events) = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_WORLD_H_
