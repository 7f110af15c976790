#ifndef REDIAL_DIAGNOSIS_H_
#define REDIAL_DIAGNOSIS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>
#include <absl/time/time.h>

#include "redial/export.h"

namespace redial {

// Why a server cannot be used. docs/troubleshooting.md gives the remedy for each.
enum class Cause {
  kNameNotFound,
  kDnsUnavailable,
  kRefused,
  kBoundElsewhere,
  kTimedOut,
  kUnreachable,
  kProxyFailed,
  kNotGrpc,
  kClosedByPeer,
  kTlsRequired,
  kTlsNotOffered,
  kTlsUntrusted,
  kTlsExpired,
  kTlsNameMismatch,
  kClientCertificateRequired,
  kNotServing,
  kOutOfResources,
  kUnknown,
  kNoBackend,
  kPermissionDenied,
  kTlsIncompatible,
  kOnConnectFailed,
  // These are of one call, on a connection that works.
  kTooLarge,
  kStreamReset,
  kCredentialsStuck,
  // Of a connection or of a call: gRPC in this process cannot use what the program gave it.
  kMisconfigured,
};

// Why a wait ended without a connection.
enum class StopReason { kTimeout, kAttemptLimit, kIncurable, kClosed, kLost };

// The stable names used in logs and JSON, such as "name_not_found" and "attempt_limit".
REDIAL_EXPORT std::string_view Name(Cause cause);
REDIAL_EXPORT std::string_view Name(StopReason reason);

// One thing that was tried on an address.
struct Step {
  std::string name;  // "dns", "connect", "proxy", "tls", "http2", "grpc", "health", "on_connect"
  bool ok = false;
  std::string detail;
};

struct AddressReport {
  std::string address;
  std::optional<Cause> cause;  // unset: this address works
  std::string detail;
  std::vector<Step> steps;
};

// What is known of a connection. Every string is printable ASCII of bounded length, and holds no
// secret.
struct Diagnosis {
  std::string target;
  std::string address;         // the address that answered; empty unless ready
  std::optional<Cause> cause;  // unset when ready, and until the first failure is understood
  std::string hint;            // what to do about `cause`
  std::string warning;         // something amiss with a server that does answer
  std::vector<AddressReport> addresses;
  int64_t attempts = 0;  // in the latest wait or outage
  absl::Duration elapsed;
  std::optional<StopReason> stopped;
};

// The diagnosis inside a failed status from Connect or Connection::Wait, if it has one.
REDIAL_EXPORT std::optional<Diagnosis> GetDiagnosis(const absl::Status& status);

// The diagnosis of each missing target, in order, inside a failed status from ConnectAll,
// Group::WaitAll or Group::WaitAny.
REDIAL_EXPORT std::vector<Diagnosis> GetDiagnoses(const absl::Status& status);

}  // namespace redial

#endif  // REDIAL_DIAGNOSIS_H_
