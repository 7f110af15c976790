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
// Counts the calls of Guard::Intercept() on this thread. Every interceptor in the user's chain is
// wrapped in a Guard (below), so passing a batch to the next interceptor increases the count. If an
// interceptor throws, an unchanged count shows that it had not yet passed its batch on.
thread_local uint64_t guards_entered = 0;

void EndCall(ClientRpcInfo* call) {
  grpc_call_cancel_with_status(call->client_context()->c_call(), GRPC_STATUS_INTERNAL,
                               "an interceptor threw an exception", nullptr);
}

// Wraps one of the user's interceptors, to protect redial's threads from it. On a health check that
// redial itself makes (an "own call"), the Guard runs the interceptor on a worker thread. If the
// interceptor throws there, the Guard catches the exception and fails the call.
class Guard : public Interceptor {
 public:
  // If `inner` is null, the guard only passes each batch on. `own` is true for redial's own calls.
  // `broken` is true if the user's factory threw instead of making `inner`.
  Guard(ClientRpcInfo* call, Interceptor* inner, bool own, bool broken)
      : call_(call), inner_(inner), own_(own), broken_(broken) {}

  void Intercept(Batch* batch) override {
    ++guards_entered;
    // On a user's call, an exception normally propagates to the caller. But a nonzero
    // `contained_scopes` means that redial held this batch back and is only now passing it on. The
    // caller is then not on this stack, so RunInner() catches the exception.
    if (!own_ && inner_) return contained_scopes > 0 ? RunInner(batch) : inner_->Intercept(batch);
    // On redial's health checks, the user's interceptor is normally moved to a worker thread,
    // because it may block. A cancellation cannot be moved: gRPC requires it to be handled before
    // this method returns. Running the interceptor here is safe, because redial cancels its health
    // checks from a worker thread.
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
    // Once the interceptor has passed the batch on, the call can end and destroy `*this`. Copy
    // `inner_`, so that the interceptor stays alive until its Intercept() returns.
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
  // The loop below wraps each interceptor in a Guard, which catches its exceptions. A Guard detects
  // that its interceptor has passed a batch on by seeing the next Guard run. The first and last
  // interceptors need such a neighbour too, so add an empty Guard (a null factory) at each end.
  factories.emplace(factories.begin());
  factories.emplace_back();
  for (auto& factory : factories) factory = std::make_unique<GuardFactory>(std::move(factory));
  return factories;
}

}  // namespace redial::internal
