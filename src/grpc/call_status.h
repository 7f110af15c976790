#ifndef REDIAL_GRPC_CALL_STATUS_H_
#define REDIAL_GRPC_CALL_STATUS_H_

#include <string>

#include <grpcpp/support/status.h>

#include "redial/diagnosis.h"

// The statuses that redial creates or adds an explanation to. Each carries its diagnosis in its
// error details, as a google.rpc.Status, for GetDiagnosis() and NeverSent() to read. The details
// include a number chosen at random by each process, so that details which a server relays from
// another process's redial are not mistaken for ours.
namespace redial::internal {

grpc::Status MakeStatus(grpc::StatusCode code, const std::string& message, Diagnosis diagnosis,
                        bool never_sent);

// Removes the error details from `received` if this process made them. A server in the same process
// can relay such details, but they describe a different call.
void DropOwnDetails(grpc::Status& received);

// Returns the status for a call that ended while waiting for a connection. Its message is `prefix`
// followed by the diagnosis.
grpc::Status StatusOfWaitingCall(grpc::StatusCode code, const char* prefix, const Diagnosis& why,
                                 bool never_sent);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_CALL_STATUS_H_
