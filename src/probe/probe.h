#ifndef REDIAL_PROBE_PROBE_H_
#define REDIAL_PROBE_PROBE_H_

#include <functional>
#include <memory>

#include "dial/driver.h"
#include "options/destination.h"
#include "options/settings.h"
#include "redial/diagnosis.h"

namespace redial::internal {

// Observes each of a target's addresses, step by step. It contacts only those, or their proxy.
// `on_done` runs later, within the order's limit, and may destroy the probe. Loop only.
std::unique_ptr<Probe> StartProbe(std::shared_ptr<const Destination> to,
                                  std::shared_ptr<const ProbeTools> tools, ProbeOrder order,
                                  std::function<void(Observation)> on_done);

// For a check, which examines each address once and makes no other attempt.
ProbeOrder OrderCheck(const Settings& settings);
Diagnosis ExplainCheck(const Destination& to, const Observation& seen, Time began);

}  // namespace redial::internal

#endif  // REDIAL_PROBE_PROBE_H_
