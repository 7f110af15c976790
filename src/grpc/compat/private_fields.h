#ifndef REDIAL_GRPC_COMPAT_PRIVATE_FIELDS_H_
#define REDIAL_GRPC_COMPAT_PRIVATE_FIELDS_H_

#include <grpcpp/client_context.h>
#include <grpcpp/support/client_interceptor.h>

// Gives access to some private fields of gRPC's classes. redial must read or write these fields,
// but gRPC has no public getter or no public setter for them.
//
// Relies on: the names and types of six private fields of ClientContext and ClientRpcInfo. If a
// field changes, redial does not compile.
// Shown by: tests/grpc/waiting_calls_test.cc and tests/grpc/own_settings_test.cc, which test the
// behaviour that needs these fields.
// Can go: this file can be deleted when gRPC lets an interceptor read these fields.
namespace redial::internal {

// The two fields that ClientContext::set_wait_for_ready() writes: the value, and whether it has
// been set explicitly.
bool& WaitsForReady(grpc::ClientContext& context);
bool& HasSetWaitForReady(grpc::ClientContext& context);
// The context's call credentials. Assigning to this field does not change the credentials of a call
// that has already been created.
std::shared_ptr<grpc::CallCredentials>& CredentialsOf(grpc::ClientContext& context);

// Whether the context was made by FromServerContext.
bool HasParent(grpc::ClientContext& context);
// Gives `sibling` the same parent server call as `context`, so that it inherits the same deadline
// and cancellation.
void CopyParent(grpc::ClientContext& context, grpc::ClientContext& sibling);

// Makes call.method() return `method` from now on. The string is not copied.
void ReplaceMethod(grpc::experimental::ClientRpcInfo& call, const char* method);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_PRIVATE_FIELDS_H_
