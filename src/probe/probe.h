#ifndef REDIAL_PROBE_PROBE_H_
#define REDIAL_PROBE_PROBE_H_

#include <functional>
#include <memory>

#include "dial/driver.h"
#include "options/destination.h"
#include "options/settings.h"
#include "redial/diagnosis.h"

namespace redial::internal {

// Starts to examine each of a target's addresses, step by step. The probe contacts only those
// addresses, or their proxy. `on_done` runs later, within `order.limit`, and may destroy the probe.
// Use only on the event-loop thread.
std::unique_ptr<Probe> StartProbe(std::shared_ptr<const Destination> to,
                                  std::shared_ptr<const ProbeTools> tools, ProbeOrder order,
                                  std::function<void(Observation)> on_done);

// Returns the probe's parameters for a one-off check, which examines each address once and makes no
// other attempt to connect.
ProbeOrder OrderCheck(const Settings& settings);
Diagnosis ExplainCheck(const Destination& to, const Observation& seen, Time began);

}  // namespace redial::internal

#endif  // REDIAL_PROBE_PROBE_H_
