#ifndef REDIAL_DIAGNOSIS_EXPLAIN_H_
#define REDIAL_DIAGNOSIS_EXPLAIN_H_

#include "diagnosis/observation.h"
#include "options/destination.h"
#include "redial/diagnosis.h"

namespace redial::internal {

struct Explanation {
  // If one of the addresses works, the diagnosis holds that address and perhaps a warning, and its
  // `cause` is unset.
  Diagnosis diagnosis;
  // For how long further attempts are sure to fail. Zero if one might succeed at any moment.
  absl::Duration hopeless_for;
};

// Turns what was observed at all addresses into a diagnosis. A pure function.
Explanation Explain(const Destination& to, const Observation& seen);

// Like Explain(), for a channel that has not connected, so the result always has a cause.
// `other_job`, if set, is a loopback address that redial would normally try as a fallback. It was
// skipped because the process listening there is assumed to be an unrelated server.
Explanation ExplainFailure(const Destination& to, Observation seen,
                           const std::optional<Address>& other_job = std::nullopt);

// Records in `seen` that the peer accepted gRPC's TCP connection, sent nothing, and then closed the
// connection.
void NoteWordlessHangUp(const Destination& to, AddressObservation& seen);

// The address that `diagnosis.cause` comes from.
std::string FailingAddress(const Diagnosis& diagnosis);

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_EXPLAIN_H_
