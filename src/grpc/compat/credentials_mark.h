#ifndef REDIAL_GRPC_COMPAT_CREDENTIALS_MARK_H_
#define REDIAL_GRPC_COMPAT_CREDENTIALS_MARK_H_

#include <atomic>
#include <cstdint>

#include <absl/strings/string_view.h>
#include <grpcpp/client_context.h>

#include "runtime/system.h"

// Relies on: gRPC asking a call's credentials after the channel's, and reading the ClientContext's
// credentials at the call's first batch. If that changes, redial no longer reports stuck
// credentials as the cause of a failed call.
// Shown by: tests/diagnosis/call_causes_test.cc.
// Can go: when gRPC's status says that a call was waiting for its credentials.
namespace redial::internal {

// Detects a call that is stuck waiting for its credentials, which gRPC does not report. It adds
// empty call credentials, which gRPC asks after all others, and checks whether they have been
// asked.
class CredentialsMark {
 public:
  explicit CredentialsMark(absl::string_view method);

  // Adds the empty credentials. Call this before the call's first batch is passed to gRPC.
  void Set(grpc::ClientContext& context);
  // True only if it is certain that gRPC has not yet asked the empty credentials for this call,
  // which means that the call has not got past its real credentials.
  bool IsUnreached() const;

 private:
  // How often the empty credentials have been asked. gRPC tells them only the method and not the
  // call, so calls to one method share a count.
  const std::atomic<int64_t>& times_reached_;
  int64_t before_ = 0;
  Time set_at_ = kNever;
};

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_CREDENTIALS_MARK_H_
