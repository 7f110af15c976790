#ifndef REDIAL_DIAGNOSIS_FRONT_FAULTS_H_
#define REDIAL_DIAGNOSIS_FRONT_FAULTS_H_

#include <optional>

#include <absl/strings/string_view.h>

#include "redial/diagnosis.h"

// What a front (a balancer, a proxy or a sidecar) means when it says that it could not pass a call
// on to the server. The rules for health checks and those for the program's calls share this.
namespace redial::internal {

struct FrontFault {
  Cause cause;
  const char* meaning;  // completes a sentence that begins with "A front"
  const char* remedy;   // one sentence
};

// Interprets a front's answer. `http_status` is zero if the front answered with a gRPC status,
// whose message is then `text`. Returns nullopt unless the answer says that the front could not
// pass the call on.
std::optional<FrontFault> ReadFrontFault(int http_status, absl::string_view text);

// Returns the fault for a response that ended without its trailers.
FrontFault DescribeLostTrailers();

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_FRONT_FAULTS_H_
