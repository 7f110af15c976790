#ifndef REDIAL_DIAGNOSIS_HEALTH_REPLY_H_
#define REDIAL_DIAGNOSIS_HEALTH_REPLY_H_

#include "diagnosis/observation.h"
#include "options/destination.h"
#include "options/header.h"

// Converts the result of a call to the health service into the structs of observation.h.
namespace redial::internal {

// Returns `message` with the values of `headers` (the redial command's --header flags) masked,
// because they are secrets. A server may quote a header that it refuses, or only the token in it.
std::string HideValues(const std::vector<Header>& headers, absl::StatusCode code,
                       const std::string& message);

// Classifies the result of a health call that was made on a connected channel.
Health ReadHealthReply(const Destination& to, const HealthReply& reply);

// Records in `seen` the result of a health call that was made on a new, unconnected channel. The
// call itself makes gRPC connect. If connecting fails, the call's status message says why.
// `is_connected` is the channel's state when the call ended.
void NoteProbeCall(const Destination& to, const HealthReply& reply, bool is_connected,
                   AddressObservation& seen);

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_HEALTH_REPLY_H_
