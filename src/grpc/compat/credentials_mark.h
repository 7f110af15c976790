#ifndef REDIAL_GRPC_COMPAT_CREDENTIALS_MARK_H_
#define REDIAL_GRPC_COMPAT_CREDENTIALS_MARK_H_

#include <atomic>
#include <cstdint>

#include <absl/strings/string_view.h>
#include <grpcpp/client_context.h>

#include "runtime/system.h"

// Relies on: gRPC asking a call's credentials after the channel's, and reading the context's at
// the first batch. If that changes, stuck credentials are no longer named.
// Shown by: tests/diagnosis/call_causes_test.cc.
// Can go: when gRPC's status says that a call was waiting for its credentials.
namespace redial::internal {

// gRPC does not say that a call is waiting for its credentials. So this adds empty ones, which are
// asked last, and sees whether they have been.
class CredentialsMark {
 public:
  explicit CredentialsMark(absl::string_view method);

  // Before the call's first batch goes on.
  void Set(grpc::ClientContext& context);
  // True only if it is certain that the call has not got past its credentials.
  bool IsUnreached() const;

 private:
  // gRPC tells credentials only the method, so calls share a count.
  const std::atomic<int64_t>& times_reached_;
  int64_t before_ = 0;
  Time set_at_ = kNever;
};

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_CREDENTIALS_MARK_H_
