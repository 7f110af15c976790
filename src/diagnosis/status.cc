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
constexpr const char* kGroupPayload = "redial/diagnoses";
constexpr int kNotStopped = -1;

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
          {"stopped", diagnosis.stopped ? static_cast<int>(*diagnosis.stopped) : kNotStopped}};
}

Diagnosis Decode(const json& encoded) {
  Diagnosis diagnosis;
  diagnosis.target = encoded.at("target");
  diagnosis.cause = internal::CauseNamed(encoded.at("cause").get<std::string>());
  diagnosis.hint = encoded.at("hint");
  diagnosis.attempts = encoded.at("attempts");
  diagnosis.elapsed = absl::Nanoseconds(encoded.at("elapsed_ns").get<int64_t>());
  if (encoded.at("stopped") != kNotStopped)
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

absl::StatusCode CodeOf(const Diagnosis& diagnosis) {
  if (diagnosis.stopped == StopReason::kIncurable) return absl::StatusCode::kFailedPrecondition;
  if (diagnosis.stopped == StopReason::kClosed) return absl::StatusCode::kCancelled;
  return diagnosis.stopped ? absl::StatusCode::kUnavailable : absl::StatusCode::kDeadlineExceeded;
}

absl::Cord Dump(const json& payload) {
  return absl::Cord(payload.dump(-1, ' ', true, json::error_handler_t::replace));
}

std::vector<Diagnosis> Load(const absl::Status& status, const char* key) {
  std::vector<Diagnosis> diagnoses;
  try {
    const std::string text(status.GetPayload(key).value_or(absl::Cord("[]")));
    for (const json& encoded : json::parse(text)) diagnoses.push_back(Decode(encoded));
  } catch (const json::exception&) {
    return {};
  }
  return diagnoses;
}

}  // namespace

std::optional<Diagnosis> GetDiagnosis(const absl::Status& status) {
  const std::vector<Diagnosis> one = Load(status, kPayload);
  return one.empty() ? std::nullopt : std::optional(one[0]);
}

std::vector<Diagnosis> GetDiagnoses(const absl::Status& status) {
  return Load(status, status.GetPayload(kPayload) ? kPayload : kGroupPayload);
}

namespace internal {

std::string Summarize(const Diagnosis& diagnosis) {
  std::string text = diagnosis.target + ": ";
  if (diagnosis.cause) {
    absl::StrAppend(&text, NameOrEmpty(diagnosis.cause), ": ", diagnosis.hint);
  } else {
    text += "not connected";
  }
  if (diagnosis.stopped && diagnosis.stopped != StopReason::kLost) {
    absl::StrAppendFormat(&text, " (%s after %d attempt%s in %.1f s)", Describe(*diagnosis.stopped),
                          diagnosis.attempts, diagnosis.attempts == 1 ? "" : "s",
                          absl::ToDoubleSeconds(diagnosis.elapsed));
  }
  return text;
}

absl::Status ToStatus(const Diagnosis& diagnosis) {
  absl::Status status(CodeOf(diagnosis),
                      (diagnosis.stopped ? "" : "still waiting for ") + Summarize(diagnosis));
  status.SetPayload(kPayload, Dump(json::array({Encode(diagnosis)})));
  return status;
}

absl::Status ToStatus(const std::vector<Diagnosis>& missing, size_t targets,
                      absl::StatusCode code) {
  std::string message = absl::StrCat(missing.size(), " of ", targets, " targets missing:");
  json payload = json::array();
  for (const Diagnosis& diagnosis : missing) {
    absl::StrAppend(&message, "\n  ", Summarize(diagnosis));
    payload.push_back(Encode(diagnosis));
  }
  absl::Status status(code, message);
  status.SetPayload(kGroupPayload, Dump(payload));
  return status;
}

}  // namespace internal
}  // namespace redial
