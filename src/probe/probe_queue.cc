#include "probe/probe_queue.h"

#include "runtime/turns.h"

namespace redial::internal {
namespace {

constexpr int kMostProbesAtOnce = 256;

struct QueuedProbe : Observer {
  Observation SeenSoFar() const override { return probe ? probe->SeenSoFar() : Observation{}; }

  Job turn;
  std::unique_ptr<Observer> probe;
};

}  // namespace

std::unique_ptr<Observer> QueueProbe(std::shared_ptr<const ProbeTools> tools, ProbeOrder order,
                                     std::function<void(Observation)> on_done) {
  static auto* const kTurns = new Turns(kMostProbesAtOnce);
  auto queued = std::make_unique<QueuedProbe>();
  queued->turn = kTurns->Take(
      [self = queued.get(), tools = std::move(tools), order = std::move(order),
       on_done = std::move(on_done)] { self->probe = StartProbe(tools, order, on_done); });
  return queued;
}

}  // namespace redial::internal
