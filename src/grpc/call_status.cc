#include "grpc/call_status.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "diagnosis/call_rules.h"
#include "diagnosis/json.h"
#include "grpc/wire_format.h"
#include "redial/redial.h"
#include "runtime/system.h"

namespace redial {
namespace internal {
namespace {

// Limits on the diagnosis that goes in a status's error details. If this program is itself a
// server, it may relay the status to its own client, and gRPC allows 8 KiB for a whole status.
constexpr size_t kLongestDiagnosis = 3000;
constexpr size_t kMostAddressesInStatus = 16;

// Returns the prefix of the JSON array that this process puts at the end of a status's details. It
// contains a random number that identifies the process.
const std::string& OwnMark() {
  static const auto* const kMark = new std::string(absl::StrCat("[", FreshSeed() >> 1, ","));
  return *kMark;
}

// Returns the array [process mark, never sent, diagnosis] from the status's details, or null if
// this process did not put one there.
Json ReadDetails(const grpc::Status& status) {
  const std::string details = status.error_details();
  const size_t at = details.find(OwnMark());
  const Json json =
      at == std::string::npos ? Json() : Json::parse(details.substr(at), nullptr, false);
  return json.is_array() && json.size() == 3 ? json : Json();
}

}  // namespace

grpc::Status MakeStatus(grpc::StatusCode code, const std::string& message, Diagnosis diagnosis,
                        bool never_sent) {
  std::vector<AddressReport>& addresses = diagnosis.addresses;
  addresses.resize(std::min(addresses.size(), kMostAddressesInStatus));
  std::string json;
  while ((json = Dump(ToJson(diagnosis))).size() > kLongestDiagnosis && !addresses.empty())
    addresses.pop_back();
  const std::string any =
      BytesField(1, "redial/diagnosis") +
      BytesField(2, absl::StrCat(OwnMark(), never_sent ? "true," : "false,", json, "]"));
  return {code, message, NumberField(1, code) + BytesField(2, message) + BytesField(3, any)};
}

void DropOwnDetails(grpc::Status& received) {
  if (absl::StrContains(received.error_details(), OwnMark()))
    received = {received.error_code(), received.error_message()};
}

grpc::Status StatusOfWaitingCall(grpc::StatusCode code, const char* prefix, const Diagnosis& why,
                                 bool never_sent) {
  return MakeStatus(code, prefix + DescribeWait(why), why, never_sent);
}

}  // namespace internal

std::optional<Diagnosis> GetDiagnosis(const grpc::Status& status) {
  try {
    const internal::Json details = internal::ReadDetails(status);
    return details.is_null() ? std::nullopt : std::optional(internal::FromJson(details[2]));
  } catch (const internal::Json::exception&) {
    return std::nullopt;
  }
}

bool NeverSent(const grpc::Status& status) {
  const internal::Json details = internal::ReadDetails(status);
  return !details.is_null() && details[1] == true;
}

}  // namespace redial
