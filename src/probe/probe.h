#ifndef REDIAL_PROBE_PROBE_H_
#define REDIAL_PROBE_PROBE_H_

#include <functional>
#include <memory>

#include "probe/observer.h"
#include "probe/tools.h"

namespace redial::internal {

// Observes each of a target's addresses, step by step. It contacts only those, or their proxy.
// `on_done` runs later, within the order's limit, and may destroy the probe. Loop only.
std::unique_ptr<Observer> StartProbe(std::shared_ptr<const ProbeTools> tools, ProbeOrder order,
                                     std::function<void(Observation)> on_done);

}  // namespace redial::internal

#endif  // REDIAL_PROBE_PROBE_H_
