#include "diagnosis/cause.h"

#include <algorithm>
#include <array>

namespace redial {
namespace {

struct Entry {
  Cause cause;
  std::string_view name;
  int rank;
};

constexpr std::array<Entry, 26> kCauses = {{
    {Cause::kNameNotFound, "name_not_found", 0},
    {Cause::kDnsUnavailable, "dns_unavailable", 0},
    {Cause::kUnreachable, "unreachable", 1},
    {Cause::kRefused, "refused", 2},
    {Cause::kBoundElsewhere, "bound_elsewhere", 2},
    {Cause::kTimedOut, "timed_out", 3},
    {Cause::kProxyFailed, "proxy_failed", 4},
    // Ranked above a refusal: an address that fails for an unknown reason may be the real server,
    // so it is the one to report.
    {Cause::kUnknown, "unknown", 5},
    {Cause::kClosedByPeer, "closed_by_peer", 6},
    {Cause::kNotGrpc, "not_grpc", 7},
    {Cause::kTlsRequired, "tls_required", 8},
    {Cause::kTlsNotOffered, "tls_not_offered", 8},
    {Cause::kTlsIncompatible, "tls_incompatible", 8},
    {Cause::kTlsUntrusted, "tls_untrusted", 9},
    {Cause::kTlsExpired, "tls_expired", 9},
    {Cause::kTlsNameMismatch, "tls_name_mismatch", 9},
    {Cause::kClientCertificateRequired, "client_certificate_required", 9},
    {Cause::kNoBackend, "no_backend", 10},
    {Cause::kPermissionDenied, "permission_denied", 10},
    {Cause::kNotServing, "not_serving", 11},
    {Cause::kOnConnectFailed, "on_connect_failed", 12},
    // Ranked high, so that it is reported in preference to other addresses' failures: an address
    // that could not be tried for lack of resources might have worked.
    {Cause::kOutOfResources, "out_of_resources", 13},
    {Cause::kMisconfigured, "misconfigured", 14},
    {Cause::kTooLarge, "too_large", 0},
    {Cause::kStreamReset, "stream_reset", 0},
    {Cause::kCredentialsStuck, "credentials_stuck", 0},
}};

constexpr std::array<std::string_view, 5> kStopReasons = {"timeout", "attempt_limit", "incurable",
                                                          "closed", "lost"};

Entry Find(Cause cause) {
  const auto* found = std::find_if(kCauses.begin(), kCauses.end(),
                                   [&](const Entry& entry) { return entry.cause == cause; });
  return found != kCauses.end() ? *found : Entry{cause, "unknown", 0};
}

}  // namespace

std::string_view Name(Cause cause) { return Find(cause).name; }

std::string_view Name(StopReason reason) {
  const auto index = static_cast<size_t>(reason);
  return index < kStopReasons.size() ? kStopReasons[index] : "unknown";
}

namespace internal {

std::optional<Cause> CauseNamed(std::string_view name) {
  for (const Entry& entry : kCauses) {
    if (entry.name == name) return entry.cause;
  }
  return std::nullopt;
}

std::optional<StopReason> StopReasonNamed(std::string_view name) {
  const auto* found = std::find(kStopReasons.begin(), kStopReasons.end(), name);
  if (found == kStopReasons.end()) return std::nullopt;
  return static_cast<StopReason>(found - kStopReasons.begin());
}

int Rank(Cause cause) { return Find(cause).rank; }

}  // namespace internal
}  // namespace redial
