#include <future>

#include "diagnosis/explain.h"
#include "grpc/open.h"
#include "net/listeners.h"
#include "net/probe.h"
#include "redial/redial.h"

namespace redial {
namespace {

using internal::Observation;

Observation Observe(const std::shared_ptr<const internal::ChannelMaker>& maker) {
  const internal::Settings& options = maker->plan()->settings;
  const absl::Duration limit = options.timeout == absl::ZeroDuration()
                                   ? options.attempt_timeout
                                   : std::min(options.timeout, options.attempt_timeout);
  struct Pending {
    std::unique_ptr<internal::Probe> probe;
    std::promise<Observation> result;
  };
  const auto pending = std::make_shared<Pending>();
  std::future<Observation> result = pending->result.get_future();
  maker->GetTlsClient();  // here it needs no worker, and is not counted against the limit
  internal::Post([pending, maker, limit] {
    pending->probe = StartProbe(maker->plan(), maker, {{}, limit, /*thorough=*/true},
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
  // So that Check refuses exactly what Connect does.
  const auto prepared = internal::Prepare({std::string(target)}, options);
  if (!prepared.ok()) return prepared.status();
  const internal::ConnectionState& state = *prepared->front().state;
  const Observation seen = Observe(state.maker());
  Diagnosis diagnosis = internal::Explain(state.plan(), seen).diagnosis;
  for (const internal::AddressObservation& one : seen.addresses) {
    if (one.connect_error == 0 && diagnosis.warning.empty() && !state.plan().route.proxy) {
      diagnosis.warning = internal::SharedPortWarning(*one.address);
    }
  }
  diagnosis.attempts = 1;
  diagnosis.elapsed = internal::Now() - began;
  return diagnosis;
}

absl::Status ValidateTarget(std::string_view target) {
  return internal::ParseTarget({target.data(), target.size()}).status();
}

}  // namespace redial
