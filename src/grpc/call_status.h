#ifndef REDIAL_GRPC_CALL_STATUS_H_
#define REDIAL_GRPC_CALL_STATUS_H_

#include <string>

#include <grpcpp/support/status.h>

#include "redial/diagnosis.h"

// The statuses that redial makes or explains. Each carries its diagnosis in its error details, as a
// google.rpc.Status, for GetDiagnosis and NeverSent. A number that is random for each process tells
// those from the details of another process's redial, which a server may pass on.
namespace redial::internal {

grpc::Status MakeStatus(grpc::StatusCode code, const std::string& message, Diagnosis diagnosis,
                        bool never_sent);

// A server in this very process can send such details back. They are not true of this call.
void DropOwnDetails(grpc::Status& received);

// For a call that ended while it waited. `prefix` comes before the diagnosis.
grpc::Status StatusOfWaitingCall(grpc::StatusCode code, const char* prefix, const Diagnosis& why,
                                 bool never_sent);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_CALL_STATUS_H_
