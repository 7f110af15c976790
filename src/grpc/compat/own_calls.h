#ifndef REDIAL_GRPC_COMPAT_OWN_CALLS_H_
#define REDIAL_GRPC_COMPAT_OWN_CALLS_H_

#include <memory>

#include "redial/options.h"

// The calls that redial itself makes (health checks, its "own calls") pass through the user's
// interceptors, because those may add a token that the server requires. But redial handles these
// calls on threads that all connections share, which must be protected from an interceptor that
// blocks or throws.
//
// Relies on: gRPC's experimental interceptors being made on the thread that starts the call, and
// letting a batch proceed on another.
// Shown by: tests/grpc/users_code_test.cc.
// Can go: never, while redial's own calls pass through the user's interceptors.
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
// call instead of propagating. It is used when redial passes on the held-back batches of a user's
// call, since the user's code is then not on the stack to catch the exception.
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
