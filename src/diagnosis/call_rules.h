#ifndef REDIAL_DIAGNOSIS_CALL_RULES_H_
#define REDIAL_DIAGNOSIS_CALL_RULES_H_

#include <cstdint>
#include <optional>
#include <string>

#include <absl/status/status.h>

#include "diagnosis/observation.h"
#include "options/plan.h"
#include "redial/diagnosis.h"

// What the end of a call means, for either driver. The rules are pure.
namespace redial::internal {

// With which redial ends a stream that gRPC has started again, if it cannot be trusted to be whole.
inline constexpr const char* kStreamRemoved = "Stream removed by a GOAWAY or a closed connection";

// How gRPC's text begins for a call that it has failed for want of a connection.
inline constexpr const char* kGrpcFoundNoConnection = "failed to connect to all addresses";

// A call that has failed, but not while it waited.
struct FailedCall {
  absl::StatusCode code = absl::StatusCode::kUnknown;
  std::string message;
  std::string debug;             // gRPC's own further text
  size_t metadata_bytes = 0;     // that the program gave it
  bool has_credentials = false;  // which may have added more
  bool awaits_credentials = false;
  std::optional<Loss> loss;
  bool may_be_cancelled_here = false;  // by the program, or through the call that it inherits from
};

// The message of a call that ended while it waited.
std::string DescribeWait(const Diagnosis& why);

// Set if the whole status is one that gRPC gives for a connection that broke. A server could send
// the same, so only a `loss` makes it one.
std::optional<BreakText> ReadBreak(const Plan& plan, const FailedCall& call);
// Nothing unless the status is a stock one of gRPC's or of a front.
std::optional<Diagnosis> ExplainFailedCall(const Plan& plan, const FailedCall& call);
// The stock message, and then the cause.
std::string AppendCause(const std::string& message, const Diagnosis& why);

// A warning for the log, or null. It is for a status that the server's gRPC and its application
// give alike, so the status itself must be left as it is.
const char* GuessWhyCancelled(const FailedCall& call);

// For a channel that gRPC has made unable to carry any call, because of its arguments.
std::string DescribeUnusableChannel(const Plan& plan, const std::string& grpcs_reason);

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_CALL_RULES_H_
