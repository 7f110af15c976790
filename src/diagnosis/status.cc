#include "diagnosis/status.h"

#include <absl/strings/cord.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <nlohmann/json.hpp>

#include "diagnosis/cause.h"

namespace redial {
namespace {

using nlohmann::json;
// The payload is private to one build of the library, not a stored format.
constexpr const char* kPayload = "redial/diagnosis";

std::string NameOrEmpty(const std::optional<Cause>& cause) {
  return cause ? std::string(Name(*cause)) : "";
}

json Encode(const Diagnosis& diagnosis) {
  json addresses = json::array();
  for (const AddressReport& report : diagnosis.addresses) {
    json steps = json::array();
    for (const Step& step : report.steps) steps.push_back({step.name, step.ok, step.detail});
    addresses.push_back({report.address, NameOrEmpty(report.cause), report.detail, steps});
  }
  return {{"target", diagnosis.target},
          {"cause", NameOrEmpty(diagnosis.cause)},
          {"hint", diagnosis.hint},
          {"addresses", addresses},
          {"attempts", diagnosis.attempts},
          {"elapsed_ns", absl::ToInt64Nanoseconds(diagnosis.elapsed)},
          {"stopped", diagnosis.stopped.value_or(StopReason::kTimeout)}};
}

Diagnosis Decode(const json& encoded) {
  Diagnosis diagnosis;
  diagnosis.target = encoded.at("target");
  diagnosis.cause = internal::CauseNamed(encoded.at("cause").get<std::string>());
  diagnosis.hint = encoded.at("hint");
  diagnosis.attempts = encoded.at("attempts");
  diagnosis.elapsed = absl::Nanoseconds(encoded.at("elapsed_ns").get<int64_t>());
  diagnosis.stopped = encoded.at("stopped").get<StopReason>();
  for (const json& address : encoded.at("addresses")) {
    AddressReport& report = diagnosis.addresses.emplace_back();
    report.address = address.at(0);
    report.cause = internal::CauseNamed(address.at(1).get<std::string>());
    report.detail = address.at(2);
    for (const json& step : address.at(3))
      report.steps.push_back({step.at(0), step.at(1), step.at(2)});
  }
  return diagnosis;
}

const char* Describe(StopReason reason) {
  if (reason == StopReason::kIncurable) return "waiting cannot help";
  if (reason == StopReason::kClosed) return "closed";
  return reason == StopReason::kAttemptLimit ? "out of attempts" : "out of time";
}

}  // namespace

std::optional<Diagnosis> GetDiagnosis(const absl::Status& status) {
  const auto payload = status.GetPayload(kPayload);
  if (!payload) return std::nullopt;
  try {
    return Decode(json::parse(std::string(*payload)));
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

namespace internal {

std::string Summarize(const Diagnosis& diagnosis) {
  std::string text = diagnosis.target + ": ";
  if (diagnosis.cause) {
    absl::StrAppend(&text, NameOrEmpty(diagnosis.cause), ": ", diagnosis.hint);
  } else {
    text += "not connected";
  }
  if (diagnosis.stopped) {
    absl::StrAppendFormat(&text, " (%s after %d attempt%s in %.1f s)", Describe(*diagnosis.stopped),
                          diagnosis.attempts, diagnosis.attempts == 1 ? "" : "s",
                          absl::ToDoubleSeconds(diagnosis.elapsed));
  }
  return text;
}

absl::Status ToStatus(const Diagnosis& diagnosis) {
  absl::StatusCode code = absl::StatusCode::kUnavailable;
  if (diagnosis.stopped == StopReason::kIncurable) code = absl::StatusCode::kFailedPrecondition;
  if (diagnosis.stopped == StopReason::kClosed) code = absl::StatusCode::kCancelled;
  absl::Status status(code, Summarize(diagnosis));
  status.SetPayload(
      kPayload, absl::Cord(Encode(diagnosis).dump(-1, ' ', true, json::error_handler_t::replace)));
  return status;
}

}  // namespace internal
}  // namespace redial
