#include "diagnosis/json.h"

#include "diagnosis/cause.h"

namespace redial::internal {
namespace {

std::string TextOrEmpty(const Json& value) {
  return value.is_null() ? "" : value.get<std::string>();
}

}  // namespace

Json ToJson(const Diagnosis& diagnosis) {
  Json addresses = Json::array();
  for (const AddressReport& report : diagnosis.addresses) {
    Json steps = Json::array();
    for (const Step& step : report.steps)
      steps.push_back({{"step", step.name}, {"ok", step.ok}, {"detail", step.detail}});
    addresses.push_back({{"address", report.address},
                         {"cause", OrNull(report.cause)},
                         {"detail", report.detail},
                         {"steps", std::move(steps)}});
  }
  return {{"target", diagnosis.target},
          {"ready", !diagnosis.address.empty()},
          {"address", OrNull(diagnosis.address)},
          {"cause", OrNull(diagnosis.cause)},
          {"hint", OrNull(diagnosis.hint)},
          {"warning", OrNull(diagnosis.warning)},
          {"attempts", diagnosis.attempts},
          {"elapsed_ms", absl::ToInt64Milliseconds(diagnosis.elapsed)},
          {"stopped", OrNull(diagnosis.stopped)},
          {"addresses", std::move(addresses)}};
}

Diagnosis FromJson(const Json& json) {
  Diagnosis diagnosis;
  diagnosis.target = json.at("target");
  diagnosis.address = TextOrEmpty(json.at("address"));
  diagnosis.cause = CauseNamed(TextOrEmpty(json.at("cause")));
  diagnosis.hint = TextOrEmpty(json.at("hint"));
  diagnosis.warning = TextOrEmpty(json.at("warning"));
  diagnosis.attempts = json.at("attempts");
  diagnosis.elapsed = absl::Milliseconds(json.at("elapsed_ms").get<int64_t>());
  diagnosis.stopped = StopReasonNamed(TextOrEmpty(json.at("stopped")));
  for (const Json& address : json.at("addresses")) {
    AddressReport& report = diagnosis.addresses.emplace_back();
    report.address = address.at("address");
    report.cause = CauseNamed(TextOrEmpty(address.at("cause")));
    report.detail = address.at("detail");
    for (const Json& step : address.at("steps"))
      report.steps.push_back({step.at("step"), step.at("ok"), step.at("detail")});
  }
  return diagnosis;
}

}  // namespace redial::internal
