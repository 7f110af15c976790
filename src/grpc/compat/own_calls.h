#ifndef REDIAL_GRPC_COMPAT_OWN_CALLS_H_
#define REDIAL_GRPC_COMPAT_OWN_CALLS_H_

#include <memory>

#include "redial/options.h"

// redial makes some calls itself, namely health checks. These "own calls" pass through the user's
// interceptors, because an interceptor may add a token that the server requires. But redial handles
// its own calls on threads that all connections share. This file protects those threads from an
// interceptor that blocks or throws.
//
// Relies on: two properties of gRPC's experimental interceptors. gRPC creates them on the thread
// that starts the call. An interceptor may call Proceed() from another thread.
// Shown by: tests/grpc/users_code_test.cc, which fails if either property changes.
// Can go: this file can be deleted only if health checks stop using the user's interceptors.
namespace redial::internal {

// While an OwnCallScope exists, any call that this thread starts is treated as one of redial's own,
// rather than the user's.
class OwnCallScope {
 public:
  OwnCallScope();
  OwnCallScope(const OwnCallScope&) = delete;
  OwnCallScope& operator=(const OwnCallScope&) = delete;
  ~OwnCallScope();

  static bool active();
};

// While a ContainedScope exists, an exception from a user's interceptor on this thread fails the
// call instead of propagating. redial can delay a user's call until the connection is ready, by
// keeping the call's batches. It later passes the batches to the user's interceptors, inside a
// ContainedScope. The code that started the call is no longer on the stack by then, and so could
// not catch an exception.
class ContainedScope {
 public:
  ContainedScope();
  ContainedScope(const ContainedScope&) = delete;
  ContainedScope& operator=(const ContainedScope&) = delete;
  ~ContainedScope();
};

// Wraps the user's interceptors so that, on redial's own calls, they run on a worker thread, and an
// exception fails the call instead of propagating.
InterceptorFactories GuardInterceptors(InterceptorFactories factories);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_OWN_CALLS_H_
