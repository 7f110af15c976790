#include "grpc/compat/own_calls.h"

#include <grpcpp/client_context.h>

#include "runtime/workers.h"

namespace redial::internal {
namespace {

using grpc::experimental::ClientInterceptorFactoryInterface;
using grpc::experimental::ClientRpcInfo;
using grpc::experimental::Interceptor;
using Batch = grpc::experimental::InterceptorBatchMethods;

thread_local bool own_call = false;
thread_local int contained_scopes = 0;
// Counts the calls of Guard::Intercept() on this thread. When a user's interceptor throws, it had
// already passed its batch on if, and only if, this count has changed.
thread_local uint64_t guards_entered = 0;

void EndCall(ClientRpcInfo* call) {
  grpc_call_cancel_with_status(call->client_context()->c_call(), GRPC_STATUS_INTERNAL,
                               "an interceptor threw an exception", nullptr);
}

// Wraps one of the user's interceptors. On redial's own calls it runs the interceptor on a worker.
// On those calls, and on any call within a ContainedScope, an exception from the interceptor fails
// the call.
class Guard : public Interceptor {
 public:
  // If `inner` is null, the guard only passes each batch on. `own` is true for redial's own calls.
  // `broken` is true if the user's factory threw instead of making `inner`.
  Guard(ClientRpcInfo* call, Interceptor* inner, bool own, bool broken)
      : call_(call), inner_(inner), own_(own), broken_(broken) {}

  void Intercept(Batch* batch) override {
    ++guards_entered;
    if (!own_ && inner_) return contained_scopes > 0 ? RunInner(batch) : inner_->Intercept(batch);
    // gRPC requires a cancellation to be handled before this returns. redial cancels its own calls
    // on a worker, so the user's code can run right here.
    if (batch->QueryInterceptionHookPoint(
            grpc::experimental::InterceptionHookPoints::PRE_SEND_CANCEL)) {
      return inner_ ? RunInner(batch) : batch->Proceed();
    }
    if (broken_) EndCall(call_);
    if (!inner_) return batch->Proceed();
    Workers::ForCalls().Run([this, batch] { RunInner(batch); });
  }

 private:
  void RunInner(Batch* batch) {
    const uint64_t before = guards_entered;
    // The call can end, and destroy this guard, as soon as the batch has been passed on.
    const std::shared_ptr<Interceptor> inner = inner_;
    try {
      inner->Intercept(batch);
    } catch (...) {
      if (guards_entered != before) return;
      EndCall(call_);
      batch->Proceed();
    }
  }

  ClientRpcInfo* const call_;
  const std::shared_ptr<Interceptor> inner_;
  const bool own_;
  const bool broken_;
};

class GuardFactory : public ClientInterceptorFactoryInterface {
 public:
  explicit GuardFactory(std::unique_ptr<ClientInterceptorFactoryInterface> inner)
      : inner_(std::move(inner)) {}

  Interceptor* CreateClientInterceptor(ClientRpcInfo* call) override {
    const auto create = [&] { return inner_ ? inner_->CreateClientInterceptor(call) : nullptr; };
    if (!own_call) return new Guard(call, create(), /*own=*/false, /*broken=*/false);
    try {
      return new Guard(call, create(), /*own=*/true, /*broken=*/false);
    } catch (...) {
      return new Guard(call, nullptr, /*own=*/true, /*broken=*/true);
    }
  }

 private:
  const std::unique_ptr<ClientInterceptorFactoryInterface> inner_;
};

}  // namespace

OwnCallScope::OwnCallScope() { own_call = true; }
OwnCallScope::~OwnCallScope() { own_call = false; }
bool OwnCallScope::active() { return own_call; }

ContainedScope::ContainedScope() { ++contained_scopes; }
ContainedScope::~ContainedScope() { --contained_scopes; }

InterceptorFactories GuardInterceptors(InterceptorFactories factories) {
  if (factories.empty()) return factories;
  // Add an empty Guard at each end, so that a batch leaving any of the user's interceptors, in
  // either direction, enters a Guard next. RunInner() relies on that to tell whether an interceptor
  // that threw had already passed its batch on.
  factories.emplace(factories.begin());
  factories.emplace_back();
  for (auto& factory : factories) factory = std::make_unique<GuardFactory>(std::move(factory));
  return factories;
}

}  // namespace redial::internal
