#include "grpc/call_status.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "diagnosis/finding.h"
#include "diagnosis/json.h"
#include "diagnosis/status.h"
#include "grpc/wire_format.h"
#include "redial/redial.h"
#include "runtime/system.h"

namespace redial {
namespace internal {
namespace {

// A gateway may pass the details on, and gRPC allows 8 KiB for all of a status.
constexpr size_t kLongestDiagnosis = 3000;
constexpr size_t kMostAddressesInStatus = 16;

// How this process's JSON begins. It comes last in the details.
const std::string& OwnMark() {
  static const auto* const kMark = new std::string(absl::StrCat("[", FreshSeed() >> 1, ","));
  return *kMark;
}

// The mark, whether it was never sent, and the diagnosis. Null if the status is not redial's.
Json ReadDetails(const grpc::Status& status) {
  const std::string details = status.error_details();
  const size_t at = details.find(OwnMark());
  const Json json =
      at == std::string::npos ? Json() : Json::parse(details.substr(at), nullptr, false);
  return json.is_array() && json.size() == 3 ? json : Json();
}

bool TimedOut(const std::string& text) {
  return Mentions(
      text, {"keepalive watchdog", "keepalive timeout", "ping timeout", "connection timed out"});
}

std::pair<Cause, std::string> DescribeBreak(const Plan& plan, const std::string& text,
                                            const std::string& details, bool peer_is_dead) {
  if (peer_is_dead) {
    return {
        Cause::kTimedOut,
        absl::StrCat("The server's machine has not answered for ",
                     absl::FormatDuration(plan.settings.dead_peer_timeout),
                     " (dead_peer_timeout) while this call was under way, so it or the network to "
                     "it is down. The call may have reached the server.")};
  }
  if (Mentions(text + details, {"too many pings"})) {
    return {Cause::kClosedByPeer,
            "The server closed the connection because it objects to this client's keepalive pings. "
            "Lengthen keepalive.interval and turn while_idle off, or have the server permit them."};
  }
  if (TimedOut(text)) {
    return {Cause::kTimedOut,
            "The connection went silent while this call was under way. The call may have reached "
            "the server."};
  }
  const std::optional<Keepalive>& keepalive = plan.settings.keepalive;
  const bool pings_eagerly =
      keepalive && (keepalive->while_idle || keepalive->interval < Keepalive{}.interval);
  return {Cause::kClosedByPeer,
          absl::StrCat(
              "The connection broke while this call was under way, so the call may have "
              "reached the server.",
              pings_eagerly
                  ? " If the server did not stop, it may object to keepalive pings this frequent."
                  : "")};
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
  // Frameworks look for gRPC's own words to tell a certificate fault from an outage.
  const bool in_handshake =
      why.cause && why.cause != Cause::kTlsRequired && Name(*why.cause).substr(0, 4) == "tls_";
  return MakeStatus(
      code, absl::StrCat(prefix, Summarize(why), in_handshake ? " (TLS handshake failed)" : ""),
      why, never_sent);
}

bool IsStockTextOfBreak(const grpc::Status& status) {
  const grpc::StatusCode code = status.error_code();
  const std::string text = status.error_message();
  return (code == grpc::StatusCode::UNAVAILABLE || code == grpc::StatusCode::UNKNOWN ||
          code == grpc::StatusCode::INTERNAL || code == grpc::StatusCode::RESOURCE_EXHAUSTED) &&
         status.error_details().empty() &&
         (MentionsHangUp(text) || TimedOut(text) ||
          Mentions(text, {"recvmsg", "sendmsg", "stream removed", "too many pings",
                          "cancelling all calls", "endpoint", "unwrap failed"}));
}

grpc::Status ExplainBreak(const Plan& plan, const grpc::Status& status, const std::string& details,
                          bool peer_is_dead) {
  Diagnosis why;
  why.target = plan.target.text;
  std::tie(why.cause, why.hint) =
      DescribeBreak(plan, status.error_message(), details, peer_is_dead);
  return MakeStatus(status.error_code(),
                    absl::StrCat(status.error_message(), " (", Summarize(why), ")"), why,
                    /*never_sent=*/false);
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
