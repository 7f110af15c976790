#include "diagnosis/cause.h"

#include <algorithm>
#include <array>

namespace redial {
namespace {

struct Entry {
  Cause cause;
  std::string_view name;
  int rank;
  bool incurable;
};

constexpr std::array<Entry, 18> kCauses = {{
    {Cause::kNameNotFound, "name_not_found", 0, false},
    {Cause::kDnsUnavailable, "dns_unavailable", 0, false},
    {Cause::kUnreachable, "unreachable", 1, false},
    {Cause::kRefused, "refused", 2, false},
    {Cause::kBoundElsewhere, "bound_elsewhere", 2, false},
    {Cause::kTimedOut, "timed_out", 3, false},
    {Cause::kProxyFailed, "proxy_failed", 4, false},
    // An address that fails strangely may be the real server, so a refusal must not hide it.
    {Cause::kUnknown, "unknown", 5, false},
    {Cause::kClosedByPeer, "closed_by_peer", 6, false},
    {Cause::kNotGrpc, "not_grpc", 7, false},
    {Cause::kTlsRequired, "tls_required", 8, true},
    {Cause::kTlsNotOffered, "tls_not_offered", 8, true},
    {Cause::kTlsUntrusted, "tls_untrusted", 9, true},
    {Cause::kTlsExpired, "tls_expired", 9, true},
    {Cause::kTlsNameMismatch, "tls_name_mismatch", 9, true},
    {Cause::kClientCertificateRequired, "client_certificate_required", 9, true},
    {Cause::kNotServing, "not_serving", 10, false},
    // An address that could not be tried might have worked.
    {Cause::kOutOfResources, "out_of_resources", 11, false},
}};

Entry Find(Cause cause) {
  const auto* found = std::find_if(kCauses.begin(), kCauses.end(),
                                   [&](const Entry& entry) { return entry.cause == cause; });
  return found != kCauses.end() ? *found : Entry{cause, "unknown", 0, false};
}

}  // namespace

std::string_view Name(Cause cause) { return Find(cause).name; }

std::string_view Name(StopReason reason) {
  switch (reason) {
    case StopReason::kTimeout:
      return "timeout";
    case StopReason::kAttemptLimit:
      return "attempt_limit";
    case StopReason::kIncurable:
      return "incurable";
    case StopReason::kClosed:
      return "closed";
  }
  return "unknown";
}

namespace internal {

std::optional<Cause> CauseNamed(std::string_view name) {
  for (const Entry& entry : kCauses) {
    if (entry.name == name) return entry.cause;
  }
  return std::nullopt;
}

int Rank(Cause cause) { return Find(cause).rank; }
bool IsIncurable(Cause cause) { return Find(cause).incurable; }

}  // namespace internal
}  // namespace redial
