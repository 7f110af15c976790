#ifndef REDIAL_DIAGNOSIS_CALL_RULES_H_
#define REDIAL_DIAGNOSIS_CALL_RULES_H_

#include <cstdint>
#include <optional>
#include <string>

#include <absl/status/status.h>

#include "diagnosis/observation.h"
#include "options/plan.h"
#include "redial/diagnosis.h"

// Explains why a call failed, for both C++ and Python. The rules are pure functions. A "front" is a
// proxy, load balancer or sidecar before the server, and a "stock" message is one that gRPC or a
// front writes by itself.
namespace redial::internal {

// The status message with which redial ends a stream that gRPC has restarted, if messages may have
// been lost in the restart.
inline constexpr const char* kStreamRemoved = "Stream removed by a GOAWAY or a closed connection";

// The start of gRPC's status message for a call that failed because gRPC could not connect.
inline constexpr const char* kGrpcFoundNoConnection = "failed to connect to all addresses";

// A call that has failed, other than while it was waiting for a connection.
struct FailedCall {
  absl::StatusCode code = absl::StatusCode::kUnknown;
  std::string message;
  // gRPC's further details of the failure, from ClientContext::debug_error_string() in C++.
  std::string debug;
  size_t metadata_bytes = 0;  // the size of the metadata that the program attached
  // True if call credentials may have added metadata, which `metadata_bytes` does not count.
  bool has_credentials = false;
  bool awaits_credentials = false;
  std::optional<Loss> loss;
  // True if the program may have cancelled the call, directly or through a parent call.
  bool may_be_cancelled_here = false;
};

// Returns the status message for a call that ended while it was waiting for a connection.
std::string DescribeWait(const Diagnosis& why);

// If the call's status code and message are those that gRPC uses for a broken connection, returns
// the kind of break. A message that merely quotes gRPC's text inside other text does not match. A
// server could send the very same status, so a match proves a break only if `call.loss` also shows
// that a connection was lost.
std::optional<BreakText> ReadBreak(const Plan& plan, const FailedCall& call);
// Returns a diagnosis of why `call` failed. Returns nullopt unless the call's status is one that
// gRPC, a proxy or a load balancer generates, as opposed to the server's application.
std::optional<Diagnosis> ExplainFailedCall(const Plan& plan, const FailedCall& call);
// Returns the call's original status `message`, followed by the cause from `why`.
std::string AppendCause(const std::string& message, const Diagnosis& why);

// Returns a guess at why `call` was cancelled, to be logged as a warning, or null. The status could
// have come from either the server's gRPC library or the server's application, so the guess may be
// wrong and must not be added to the status.
const char* GuessWhyCancelled(const FailedCall& call);

// Returns the error message for a channel whose arguments gRPC has rejected, so that every call on
// it fails.
std::string DescribeUnusableChannel(const Plan& plan, const std::string& grpcs_reason);

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_CALL_RULES_H_
