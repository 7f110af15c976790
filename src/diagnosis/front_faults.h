#ifndef REDIAL_DIAGNOSIS_FRONT_FAULTS_H_
#define REDIAL_DIAGNOSIS_FRONT_FAULTS_H_

#include <optional>

#include <absl/strings/string_view.h>

#include "redial/diagnosis.h"

// A "front" is a load balancer, proxy or sidecar in front of the server. A FrontFault explains a
// front's report that it could not forward a call to the server. It is used in diagnosing both
// health checks and the program's own calls.
namespace redial::internal {

struct FrontFault {
  Cause cause;
  // What went wrong, worded as the rest of a sentence that begins with the words "A front".
  const char* meaning;
  // One sentence that tells the user what to do about the fault.
  const char* remedy;
};

// Interprets an answer from a front (a proxy, load balancer or sidecar). If the front answered in
// plain HTTP, `http_status` is the HTTP status. If it answered with a gRPC status, `http_status` is
// zero and `text` is the status message. Returns nullopt unless the answer says that the front
// could not forward the call to the server.
std::optional<FrontFault> ReadFrontFault(int http_status, absl::string_view text);

// Returns the fault for a response that ended without its trailers.
FrontFault DescribeLostTrailers();

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_FRONT_FAULTS_H_
