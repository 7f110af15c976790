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

// How gRPC's text begins for a call that it has failed for want of a connection.
inline constexpr const char* kGrpcFoundNoConnection = "failed to connect to all addresses";

// A call that has failed, other than while it was waiting for a connection.
struct FailedCall {
  absl::StatusCode code = absl::StatusCode::kUnknown;
  std::string message;
  std::string debug;             // gRPC's own further text
  size_t metadata_bytes = 0;     // the size of the metadata that the program attached
  bool has_credentials = false;  // call credentials may have added more metadata
  bool awaits_credentials = false;
  std::optional<Loss> loss;
  // True if the program may have cancelled the call, directly or through a parent call.
  bool may_be_cancelled_here = false;
};

// Returns the status message for a call that ended while it was waiting for a connection.
std::string DescribeWait(const Diagnosis& why);

// If the whole status is one that gRPC uses for a broken connection, returns which kind. A server
// could send the same status, so it proves a break only together with `call.loss`.
std::optional<BreakText> ReadBreak(const Plan& plan, const FailedCall& call);
// Returns nullopt unless the status is one that gRPC, or a proxy or load balancer, writes by
// itself.
std::optional<Diagnosis> ExplainFailedCall(const Plan& plan, const FailedCall& call);
// Returns the call's original status `message`, followed by the cause from `why`.
std::string AppendCause(const std::string& message, const Diagnosis& why);

// Returns a warning for the log, or null. It concerns a status that either the server's gRPC or its
// application may have sent, so it is only a guess and must not be added to the status.
const char* GuessWhyCancelled(const FailedCall& call);

// Returns the error message for a channel whose arguments gRPC has rejected, so that every call on
// it fails.
std::string DescribeUnusableChannel(const Plan& plan, const std::string& grpcs_reason);

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_CALL_RULES_H_
