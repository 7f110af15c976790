#ifndef REDIAL_PROBE_KNOCK_H_
#define REDIAL_PROBE_KNOCK_H_

#include <functional>
#include <memory>
#include <optional>

#include "probe/observer.h"
#include "probe/tools.h"

namespace redial::internal {

// Races TCP connections as RFC 8305 does, to choose the address for gRPC to dial. `on_done` gets
// what was seen, and the choice if there is one. It may run before this returns, and otherwise may
// destroy the knock. `tools` must outlive it. Loop only.
std::unique_ptr<Observer> StartKnock(
    const ProbeTools& tools, KnockOrder order,
    std::function<void(Observation, std::optional<Address>)> on_done);

}  // namespace redial::internal

#endif  // REDIAL_PROBE_KNOCK_H_
