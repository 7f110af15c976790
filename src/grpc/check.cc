#include <future>

#include "grpc/open.h"
#include "probe/probe.h"
#include "redial/redial.h"

namespace redial {
namespace {

using internal::Observation;

Observation Observe(const std::shared_ptr<const internal::ChannelMaker>& maker) {
  struct Pending {
    std::unique_ptr<internal::Probe> probe;
    std::promise<Observation> result;
  };
  const auto pending = std::make_shared<Pending>();
  std::future<Observation> result = pending->result.get_future();
  // The first call of GetTlsClient() is slow, and later calls reuse its result. Make the first call
  // now, on the caller's thread. Otherwise the probe below would do the slow work on a worker
  // thread, and the delay would count against the probe's time limit.
  maker->GetTlsClient();
  internal::Post([pending, maker] {
    pending->probe = StartProbe(maker->plan(), maker, OrderCheck(maker->plan()->settings),
                                [pending](Observation seen) {
                                  pending->probe.reset();
                                  pending->result.set_value(std::move(seen));
                                });
  });
  return result.get();
}

}  // namespace

absl::StatusOr<Diagnosis> Check(std::string_view target, const Options& options) {
  const internal::Time began = internal::Now();
  // Prepare the channel as Connect() would, so that Check() rejects exactly the same arguments.
  const auto prepared = internal::Prepare({std::string(target)}, options);
  if (!prepared.ok()) return prepared.status();
  const internal::ConnectionState& state = *prepared->front().state;
  return ExplainCheck(state.plan(), Observe(state.maker()), began);
}

absl::Status ValidateTarget(std::string_view target) {
  return internal::ParseTarget({target.data(), target.size()}).status();
}

}  // namespace redial
