#ifndef REDIAL_DIAGNOSIS_HEALTH_REPLY_H_
#define REDIAL_DIAGNOSIS_HEALTH_REPLY_H_

#include "diagnosis/observation.h"
#include "options/destination.h"
#include "options/header.h"

// Turns the end of a call to the health service into an observation.
namespace redial::internal {

// Takes the values of the command's headers out of a status. A server may quote a header that it
// refuses, or only the token in it.
std::string HideValues(const std::vector<Header>& headers, absl::StatusCode code,
                       const std::string& message);

// For a call on a channel that was connected.
Health ReadHealthReply(const Destination& to, const HealthReply& reply);

// For the call that a probe makes on a new channel, as a program's first call would be made. If it
// failed for want of a connection, its message is gRPC's own reason. `is_connected` is the
// channel's state as the call ended.
void NoteProbeCall(const Destination& to, const HealthReply& reply, bool is_connected,
                   AddressObservation& seen);

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_HEALTH_REPLY_H_
