#include "diagnosis/status.h"

#include <absl/strings/cord.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "diagnosis/json.h"

namespace redial {
namespace {

using internal::Json;
// The keys under which diagnoses are attached to an absl::Status, as JSON payloads. Only the build
// of the library that wrote a payload reads it, so the format is free to change.
constexpr const char* kPayload = "redial/diagnosis";
constexpr const char* kGroupPayload = "redial/diagnoses";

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

std::vector<Diagnosis> Load(const absl::Status& status, const char* key) {
  std::vector<Diagnosis> diagnoses;
  try {
    const std::string text(status.GetPayload(key).value_or(absl::Cord("[]")));
    for (const Json& encoded : Json::parse(text)) diagnoses.push_back(internal::FromJson(encoded));
  } catch (const Json::exception&) {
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
    absl::StrAppend(&text, std::string(Name(*diagnosis.cause)), ": ", diagnosis.hint);
  } else {
    text += "not connected.";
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
  status.SetPayload(kPayload, absl::Cord(Dump(Json::array({ToJson(diagnosis)}))));
  return status;
}

absl::Status ToStatus(const std::vector<Diagnosis>& missing, size_t targets,
                      absl::StatusCode code) {
  std::string message = absl::StrCat(missing.size(), " of ", targets, " targets missing:");
  Json payload = Json::array();
  for (const Diagnosis& diagnosis : missing) {
    absl::StrAppend(&message, "\n  ", Summarize(diagnosis));
    payload.push_back(ToJson(diagnosis));
  }
  absl::Status status(code, message);
  status.SetPayload(kGroupPayload, absl::Cord(Dump(payload)));
  return status;
}

}  // namespace internal
}  // namespace redial
