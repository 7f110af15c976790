#include "connection/call_gate.h"

#include <grpcpp/client_context.h>

#include "channel/own_calls.h"
#include "connection/broken_calls.h"
#include "connection/held_call.h"
#include "runtime/grpc_queue.h"
#include "runtime/process.h"

namespace redial::internal {
namespace {

using grpc::StatusCode;
using grpc::experimental::ClientRpcInfo;
using Batch = grpc::experimental::InterceptorBatchMethods;
using Hook = grpc::experimental::InterceptionHookPoints;

// It decides at the call's first batch, not when the call is made: that may be long before.
class Gate : public grpc::experimental::Interceptor {
 public:
  // The factory keeps `link` alive, and the call keeps the factory.
  Gate(const std::shared_ptr<Link>& link, ClientRpcInfo* call)
      : link_(link), call_(call), keeps_connection_(link->user_channel()) {}

  void Intercept(Batch* batch) override {
    if (batch->QueryInterceptionHookPoint(Hook::POST_RECV_STATUS))
      return has_explainer ? batch->Proceed() : Explain(batch);
    const bool cancels = batch->QueryInterceptionHookPoint(Hook::PRE_SEND_CANCEL);
    std::unique_lock lock(mutex_);
    cancelled_ = cancelled_ || cancels;
    if (!cancels && !std::exchange(begun_, true)) Begin();
    const std::shared_ptr<HeldCall> held = held_;
    lock.unlock();
    if (held && !cancels) return held->Submit(batch);
    if (held) held->Cancel();
    batch->Proceed();
  }

  void Explain(Batch* batch) {
    grpc::Status& status = *batch->GetRecvStatus();
    const StatusCode code = status.error_code();
    const bool is_own_doing =
        code == StatusCode::CANCELLED || code == StatusCode::DEADLINE_EXCEEDED;
    const int64_t disconnections = held_ ? held_->disconnections() : disconnections_;
    if (const std::optional<grpc::Status> ending = held_ ? held_->ending() : std::nullopt) {
      // gRPC's own timer, or the cancellation itself, may have got there first with fewer words.
      status = {is_own_doing ? code : ending->error_code(), ending->error_message()};
    } else if (MayBeConnectionFailure(status)) {
      return ExplainBrokenCall(link_, disconnections, *call_->client_context(), status,
                               [batch] { batch->Proceed(); });
    } else if (!is_own_doing && code != StatusCode::UNAVAILABLE) {
      link_->NoteAnswer(disconnections);
    }
    batch->Proceed();
  }

  bool has_explainer = false;

 private:
  void Begin() {
    BeforeCall();
    disconnections_ = link_->state().disconnections();
    if (!IsAdmitted(*link_, *call_)) held_ = std::make_shared<HeldCall>(link_, call_, cancelled_);
  }

  const std::shared_ptr<Link>& link_;
  ClientRpcInfo* const call_;
  const std::shared_ptr<grpc::Channel> keeps_connection_;
  std::mutex mutex_;
  bool begun_ = false;
  bool cancelled_ = false;
  int64_t disconnections_ = 0;
  std::shared_ptr<HeldCall> held_;
};

// gRPC asks a channel's factories in turn, on one thread. This passes the gate from first to last.
thread_local std::pair<const ClientRpcInfo*, Gate*> latest_gate;

class GateFactory : public grpc::experimental::ClientInterceptorFactoryInterface {
 public:
  explicit GateFactory(std::shared_ptr<Link> link) : link_(std::move(link)) {}

  grpc::experimental::Interceptor* CreateClientInterceptor(ClientRpcInfo* call) override {
    latest_gate = {call, Forked() || OwnCallScope::active() ? nullptr : new Gate(link_, call)};
    return latest_gate.second;
  }

 private:
  const std::shared_ptr<Link> link_;
};

class Explainer : public grpc::experimental::Interceptor {
 public:
  explicit Explainer(Gate* gate) : gate_(gate) { gate->has_explainer = true; }

  void Intercept(Batch* batch) override {
    batch->QueryInterceptionHookPoint(Hook::POST_RECV_STATUS) ? gate_->Explain(batch)
                                                              : batch->Proceed();
  }

 private:
  Gate* const gate_;
};

class ExplainerFactory : public grpc::experimental::ClientInterceptorFactoryInterface {
 public:
  // If one of the user's factories has made a call of its own in between, the gate does the work.
  grpc::experimental::Interceptor* CreateClientInterceptor(ClientRpcInfo* call) override {
    return latest_gate.first == call && latest_gate.second != nullptr
               ? new Explainer(latest_gate.second)
               : nullptr;
  }
};

}  // namespace

InterceptorFactories MakeCallGate(std::shared_ptr<Link> link) {
  InterceptorFactories factories;
  factories.push_back(std::make_unique<GateFactory>(std::move(link)));
  return factories;
}

InterceptorFactories MakeCallExplainer() {
  InterceptorFactories factories;
  factories.push_back(std::make_unique<ExplainerFactory>());
  return factories;
}

}  // namespace redial::internal
