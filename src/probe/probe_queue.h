#ifndef REDIAL_PROBE_PROBE_QUEUE_H_
#define REDIAL_PROBE_PROBE_QUEUE_H_

#include "probe/probe.h"

namespace redial::internal {

// As StartProbe, but it waits its turn while many others are under way. Each takes descriptors,
// which a process with many connections may be short of. Loop only.
std::unique_ptr<Observer> QueueProbe(std::shared_ptr<const ProbeTools> tools, ProbeOrder order,
                                     std::function<void(Observation)> on_done);

}  // namespace redial::internal

#endif  // REDIAL_PROBE_PROBE_QUEUE_H_
