#ifndef REDIAL_GRPC_COMPAT_OWN_CALLS_H_
#define REDIAL_GRPC_COMPAT_OWN_CALLS_H_

#include <memory>

#include "redial/options.h"

// redial's own calls pass through the user's interceptors, which may add a token that they need.
// But they run on shared threads, where the user's code must neither block nor throw.
//
// Relies on: gRPC's experimental interceptors being made on the thread that starts the call, and
// letting a batch proceed on another.
// Shown by: tests/grpc/users_code_test.cc.
// Can go: never, while redial's own calls pass through the user's interceptors.
namespace redial::internal {

// While one exists, a call that this thread makes is redial's own.
class OwnCallScope {
 public:
  OwnCallScope();
  OwnCallScope(const OwnCallScope&) = delete;
  OwnCallScope& operator=(const OwnCallScope&) = delete;
  ~OwnCallScope();

  static bool active();
};

// While one exists, an exception from an interceptor on this thread ends its call, and goes no
// further. It is for the batches of a user's call that redial passes on.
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
