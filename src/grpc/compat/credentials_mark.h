#ifndef REDIAL_GRPC_COMPAT_CREDENTIALS_MARK_H_
#define REDIAL_GRPC_COMPAT_CREDENTIALS_MARK_H_

#include <atomic>
#include <cstdint>

#include <absl/strings/string_view.h>
#include <grpcpp/client_context.h>

#include "runtime/system.h"

// Relies on: gRPC invoking a call's credentials after the channel's, and reading the
// ClientContext's credentials at the call's first batch. If that changes, redial no longer reports
// stuck credentials as the cause of a failed call.
// Shown by: the tests in tests/diagnosis/call_causes_test.cc.
// Can go: this file can be deleted when gRPC's status says that a call was waiting for its
// credentials.
namespace redial::internal {

// Detects a call that is stuck waiting for its credentials, for example for an OAuth token. gRPC
// does not report that. So this class adds a marker to the call: extra call credentials that supply
// no metadata. gRPC invokes the marker only after all the real credentials have supplied their
// metadata. If the marker has not been invoked, the real credentials have not finished.
class CredentialsMark {
 public:
  explicit CredentialsMark(absl::string_view method);

  // Adds the marker to the call. Call this before the call's first batch is passed to gRPC.
  void Set(grpc::ClientContext& context);
  // True only if gRPC has certainly not invoked the marker for this call yet. The call has then not
  // got past its real credentials.
  bool IsUnreached() const;

 private:
  // How many times gRPC has invoked the marker (the extra credentials that Set() adds) to get
  // metadata. gRPC tells the marker which method is being called, but not which call it is. So all
  // calls to one method share a count.
  const std::atomic<int64_t>& times_reached_;
  int64_t before_ = 0;
  Time set_at_ = kNever;
};

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_CREDENTIALS_MARK_H_
