#include "grpc/call_gate.h"

#include <absl/container/inlined_vector.h>
#include <absl/strings/match.h>
#include <grpcpp/client_context.h>

#include "diagnosis/call_rules.h"
#include "diagnosis/finding.h"
#include "grpc/call_status.h"
#include "grpc/channel_driver.h"
#include "grpc/compat/credentials_mark.h"
#include "grpc/compat/held_call.h"
#include "grpc/compat/own_calls.h"
#include "grpc/compat/private_fields.h"
#include "grpc/compat/shared_backoff.h"
#include "grpc/connection_state.h"
#include "runtime/process.h"

namespace redial::internal {
namespace {

using grpc::StatusCode;
using grpc::experimental::ClientRpcInfo;
using Batch = grpc::experimental::InterceptorBatchMethods;
using Hook = grpc::experimental::InterceptionHookPoints;

Patience PatienceOf(bool wait_for_ready) {
  return wait_for_ready ? Patience::kDeadline : Patience::kOneAttempt;
}

// Adapts a gRPC call to the interface used by CallList, which tracks a connection's calls and
// cancels those that have waited too long for it.
class ListedCall : public CallList::Call {
 public:
  explicit ListedCall(ClientRpcInfo& info) : info_(info) {}

  // Adds this call to `list`. The list may cancel the call while another thread is destroying its
  // ClientContext, so this holds a reference to the grpc_call until RemoveFrom().
  void AddTo(CallList& list, const CallList::Terms& terms,
             const std::function<std::shared_ptr<HeldBatches>()>& hold) {
    call_ = info_.client_context()->c_call();
    channel_ = info_.channel();
    grpc_call_ref(call_);
    list.Add(*this, terms, hold);
  }
  CallList::Outcome RemoveFrom(CallList& list, bool failed) {
    CallList::Outcome outcome = list.Remove(*this, failed);
    grpc_call_unref(call_);
    return outcome;
  }

  const char* method() const override { return info_.method(); }
  ChannelState channel_state() const override { return StateOf(*channel_); }
  Task PrepareToCancel(absl::StatusCode code, const char* message) override {
    grpc_call_ref(call_);
    return [call = call_, code, message] {
      grpc_call_cancel_with_status(call, static_cast<grpc_status_code>(code), message, nullptr);
      grpc_call_unref(call);
    };
  }

 private:
  ClientRpcInfo& info_;
  grpc_call* call_ = nullptr;
  grpc::ChannelInterface* channel_ = nullptr;
};

// The first interceptor of each of the program's calls. It decides how long the call may wait for a
// connection, registers the call in the connection's CallList, and adds a diagnosis to the status
// if the call fails.
class Gate : public grpc::experimental::Interceptor {
 public:
  // `state` outlives this object, because the factory holds it and the call keeps the factory
  // alive. The constructor is where wait_for_ready is turned on, because gRPC reads that flag
  // before it first calls Intercept().
  Gate(ConnectionState& state, ClientRpcInfo& call)
      : state_(state),
        call_(call),
        keeps_connection_(state.user_channel()),
        rule_(RuleFor(state.plan(), call.method())) {
    grpc::ClientContext& context = *call.client_context();
    patience_ = HasSetWaitForReady(context) ? PatienceOf(WaitsForReady(context)) : rule_.patience;
    if (patience_ == Patience::kBudget && state.HasSpentOwnBudget())
      patience_ = Patience::kOneAttempt;
    if (MayAwaitCredentials(context)) mark_.emplace(call.method());
    // Turn on wait_for_ready, so that gRPC queues the call. The exception is a fail-fast call with
    // a retry policy, since gRPC runs the policy only if gRPC itself fails the call.
    if (!rule_.may_retry || patience_ != Patience::kOneAttempt) {
      WaitsForReady(context) = true;
      // gRPC lets the service config override wait_for_ready unless this "explicitly set" flag is
      // true. So set the flag if the program or its settings have chosen whether this call waits.
      // (redial itself fails a call that is not to wait, after one failed connection attempt.)
      //
      // Otherwise clear the flag, so that Begin() can detect a later set_wait_for_ready().
      HasSetWaitForReady(context) = patience_ != Patience::kBudget;
    } else if (state.plan().is_shared && keeps_connection_) {
      // This is a fail-fast call with a retry policy. With no server, gRPC fails it once its
      // channel reports a failed connection. A shared channel can instead be stuck in CONNECTING,
      // during a backoff that another channel began, and the call would then hang until the backoff
      // ended.
      ConnectSharedChannel(*keeps_connection_, state.sockets());
    }
    if (!state.holds_calls()) return;
    // redial may delay this call until the connection is ready. The user's interceptors then run
    // late, when the caller may already have freed the method name. So give the call a copy.
    method_ = call.method();
    ReplaceMethod(call, method_.c_str());
  }
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() override {
    if (Forked()) return;
    if (held_) held_->Abandon();
    if (phase_ == Phase::kListed) record_.RemoveFrom(state_.calls(), /*failed=*/false);
  }

  void Intercept(Batch* batch) override {
    if (batch->QueryInterceptionHookPoint(Hook::PRE_SEND_CANCEL)) return Cancel(batch);
    if (batch->QueryInterceptionHookPoint(Hook::POST_RECV_STATUS))
      return has_explainer ? batch->Proceed() : Explain(batch);
    MutexLock lock(mutex_);
    // Each batch is intercepted twice: on its way to gRPC, and when it completes.
    const auto known = std::find(outstanding_.begin(), outstanding_.end(), batch);
    const bool is_done = known != outstanding_.end();
    is_done ? void(outstanding_.erase(known)) : outstanding_.push_back(batch);
    record_.step.store(outstanding_.empty() ? 0 : ++steps_, std::memory_order_relaxed);
    const bool is_whole = FollowWrites(batch, is_done);
    if (is_done && (batch->QueryInterceptionHookPoint(Hook::POST_RECV_INITIAL_METADATA) ||
                    batch->QueryInterceptionHookPoint(Hook::POST_RECV_MESSAGE)))
      record_.heard.store(true, std::memory_order_relaxed);
    if (!is_done && batch->QueryInterceptionHookPoint(Hook::PRE_SEND_INITIAL_METADATA))
      metadata_ = batch->GetSendInitialMetadata();
    if (phase_ == Phase::kNew) Begin();
    const std::shared_ptr<HeldCall> held = is_done ? nullptr : held_;
    lock.Unlock();
    if (!is_whole)
      grpc_call_cancel_with_status(call_.client_context()->c_call(), GRPC_STATUS_UNAVAILABLE,
                                   kStreamRemoved, nullptr);
    if (!held) return batch->Proceed();
    // Serialize the message now, on the caller's thread. Otherwise a large message would hold up
    // the shared worker thread that later passes the batch to gRPC. Skip this if the user has
    // interceptors (`has_explainer` is then true), because they expect an unserialized message.
    if (!has_explainer && batch->QueryInterceptionHookPoint(Hook::PRE_SEND_MESSAGE))
      batch->GetSerializedSendMessage();
    held->Submit(batch);
  }

  void Explain(Batch* batch) {
    grpc::Status& status = *batch->GetRecvStatus();
    MutexLock lock(mutex_);
    const CallList::Outcome outcome = std::exchange(phase_, Phase::kEnded) == Phase::kListed
                                          ? record_.RemoveFrom(state_.calls(), !status.ok())
                                          : CallList::Outcome{};
    if (status.ok()) {
      state_.sockets().NoteAnswer(outcome.first_socket);
    } else {
      DropOwnDetails(status);
      ExplainFailure(outcome, status);
    }
    lock.Unlock();
    batch->Proceed();
  }

  // redial can hold a call's batches back until the connection is ready, and then pass them to gRPC
  // on another thread. This method blocks while that is in progress. Call it on cancellation: gRPC
  // must have the batches before the caller of TryCancel() destroys the completion queue.
  //
  // Call it only from the last interceptor, when all the others have seen the cancellation. A
  // user's interceptor may block a batch until it sees the cancellation, so waiting any earlier
  // could deadlock.
  void AwaitRelease() {
    MutexLock lock(mutex_);
    const std::shared_ptr<HeldCall> held = held_;
    lock.Unlock();
    if (held) held->AwaitRelease();
  }

  // True if the user has interceptors. An Explainer interceptor is then placed after them, and
  // calls Explain() and AwaitRelease() for this Gate. A status passes through interceptors in
  // reverse order, so the user's interceptors then see the status as redial has rewritten it.
  bool has_explainer = false;

 private:
  enum class Phase {
    // The call's first batch has not reached this interceptor yet.
    kNew,
    // The call's `record_` is registered in the connection's CallList.
    kListed,
    // The call's status has arrived, and `record_` has been removed from the CallList.
    kEnded,
  };

  // Whether to attach a CredentialsMark, which detects a call that is stuck waiting for a token
  // from its credentials. The mark slows the call, so it is attached in only two cases:
  // - The call or its channel has call credentials.
  // - The user built the channel credentials (kOpaque), so redial cannot tell if they fetch tokens.
  //   Many do not, so marking stops once the server has answered a call on the latest connection.
  // No call gets a mark if the user has interceptors, because a slow interceptor would look like
  // stuck credentials.
  bool MayAwaitCredentials(grpc::ClientContext& context) const {
    const Plan& plan = state_.plan();
    return plan.security != Security::kPlaintext && !state_.maker()->has_interceptors() &&
           (plan.driver.has_call_credentials || CredentialsOf(context) ||
            (plan.security == Security::kOpaque && !state_.sockets().LatestEnding().answered));
  }

  // Registers the call in the CallList. This runs at the call's first batch, which may come long
  // after the constructor, so it reads wait_for_ready again.
  void Begin() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    grpc::ClientContext& context = *call_.client_context();
    const bool grpc_would_wait = WaitsForReady(context);
    if (!grpc_would_wait || (HasSetWaitForReady(context) && patience_ != Patience::kOneAttempt))
      patience_ = PatienceOf(grpc_would_wait);
    const bool in_on_connect = state_.IsInOnConnect();
    std::function<std::shared_ptr<HeldBatches>()> hold;
    if ((state_.holds_calls() || !grpc_would_wait) && !in_on_connect) {
      hold = [this]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
        return held_ = HeldCall::Make(call_, rule_.timeout);
      };
    }
    if (mark_) mark_->Set(context);
    const CallList::Terms terms{in_on_connect ? std::nullopt : std::optional(patience_),
                                rule_.may_retry, state_.member()};
    record_.AddTo(state_.calls(), terms, hold);
    phase_ = Phase::kListed;
    if (held_ && cancelled_) held_->End(absl::StatusCode::kCancelled, "Cancelled");
  }

  // Tracks the stream's writes. Returns false if gRPC may have lost a message. If the server never
  // accepted a stream, gRPC restarts the stream and sends the earlier messages again. gRPC can drop
  // a message that is written during the restart, and still report success.
  bool FollowWrites(Batch* batch, bool is_done) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    // Skip a write that also half-closes the stream. No message follows such a write, so a
    // restarted stream cannot get stuck waiting for more.
    if (!is_done && batch->QueryInterceptionHookPoint(Hook::PRE_SEND_MESSAGE) &&
        !batch->QueryInterceptionHookPoint(Hook::PRE_SEND_CLOSE))
      write_ = batch;
    if (batch != write_) return true;
    record_.is_writing.store(!is_done, std::memory_order_relaxed);
    if (!is_done) return true;
    write_ = nullptr;
    if (batch->GetSendMessageStatus()) {
      record_.has_written.store(true, std::memory_order_relaxed);
      return !state_.plan().supplies_sockets || state_.sockets().NoteWrite(first_written_on_);
    }
    if (phase_ == Phase::kListed && !record_.heard.load(std::memory_order_relaxed))
      state_.calls().NoteFailedWrite(record_);
    return true;
  }

  void Cancel(Batch* batch) {
    MutexLock lock(mutex_);
    cancelled_ = true;
    const std::shared_ptr<HeldCall> held = held_;
    lock.Unlock();
    if (held) held->End(absl::StatusCode::kCancelled, "Cancelled");
    if (!has_explainer) AwaitRelease();
    batch->Proceed();
  }

  // Adds redial's diagnosis to a failed call's `status`. The status is replaced with one about
  // waiting for a connection only if `outcome` shows that the call was waiting when it ended. The
  // status text alone cannot show that, since a server can send any text.
  void ExplainFailure(const CallList::Outcome& outcome, grpc::Status& status)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const StatusCode code = status.error_code();
    const std::string text = status.error_message();
    const auto waited = [&](StatusCode new_code, const char* prefix) {
      status =
          StatusOfWaitingCall(new_code, prefix, outcome.ending ? *outcome.ending : state_.Failure(),
                              outcome.never_sent);
    };
    const auto is_local = [&](const char* stock_text) {
      return outcome.never_sent || (outcome.waiting && Mentions(text, {stock_text}));
    };
    if (outcome.ending && absl::StrContains(text, kEndedWhileWaiting)) return waited(code, "");
    if (code == StatusCode::CANCELLED && is_local("cancelled"))
      return waited(code, "cancelled while waiting for ");
    if (code == StatusCode::DEADLINE_EXCEEDED && is_local("deadline exceeded")) {
      // kBudget means that the program did not ask for wait_for_ready, and redial chose to make the
      // call wait. An ordinary channel would have failed such a call at once with UNAVAILABLE.
      // Retry wrappers expect that code, so report UNAVAILABLE instead of DEADLINE_EXCEEDED.
      return waited(patience_ == Patience::kBudget ? StatusCode::UNAVAILABLE : code,
                    "deadline passed waiting for ");
    }
    if (code == StatusCode::UNAVAILABLE && is_local(kGrpcFoundNoConnection))
      return waited(code, "");
    const std::optional<Diagnosis> why =
        status.error_details().empty() ? FindCause(outcome, status) : std::nullopt;
    if (why) {
      status = MakeStatus(code, AppendCause(text, *why), *why, /*never_sent=*/false);
    } else if (code != StatusCode::CANCELLED && code != StatusCode::DEADLINE_EXCEEDED &&
               code != StatusCode::UNAVAILABLE && !outcome.waiting) {
      state_.sockets().NoteAnswer(outcome.first_socket);
    }
  }

  std::optional<Diagnosis> FindCause(const CallList::Outcome& outcome, const grpc::Status& status)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const bool ready = call_.channel()->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY;
    FailedCall call;
    call.code = absl::StatusCode{status.error_code()};
    call.message = status.error_message();
    call.debug = call_.client_context()->debug_error_string();
    if (metadata_ != nullptr) {
      for (const auto& [key, value] : *metadata_) call.metadata_bytes += key.size() + value.size();
    }
    call.has_credentials = state_.plan().security != Security::kPlaintext;
    call.may_be_cancelled_here = cancelled_ || HasParent(*call_.client_context());
    call.awaits_credentials = mark_ && ready && !outcome.waiting && mark_->IsUnreached();
    return state_.runner().ExplainCall(std::move(call), outcome.first_socket, ready);
  }

  ConnectionState& state_;
  ClientRpcInfo& call_;
  const std::shared_ptr<grpc::Channel> keeps_connection_;
  const MethodRule rule_;
  std::string method_;
  ListedCall record_{call_};

  Mutex mutex_;
  Patience patience_ ABSL_GUARDED_BY(mutex_);
  Phase phase_ ABSL_GUARDED_BY(mutex_) = Phase::kNew;
  bool cancelled_ ABSL_GUARDED_BY(mutex_) = false;
  absl::InlinedVector<Batch*, 4> outstanding_ ABSL_GUARDED_BY(mutex_);
  // The batch in `outstanding_` that sends a message, or null if there is none.
  Batch* write_ ABSL_GUARDED_BY(mutex_) = nullptr;
  int64_t first_written_on_ ABSL_GUARDED_BY(mutex_) = ChannelSockets::kNoSocket;
  int64_t steps_ ABSL_GUARDED_BY(mutex_) = 0;
  std::shared_ptr<HeldCall> held_ ABSL_GUARDED_BY(mutex_);
  std::optional<CredentialsMark> mark_ ABSL_GUARDED_BY(mutex_);
  const std::multimap<std::string, std::string>* metadata_ ABSL_GUARDED_BY(mutex_) = nullptr;
};

// Passes a call's Gate from GateFactory to ExplainerFactory. This works because gRPC calls a
// channel's interceptor factories in order, on one thread.
thread_local std::pair<const ClientRpcInfo*, Gate*> latest_gate;

class GateFactory : public grpc::experimental::ClientInterceptorFactoryInterface {
 public:
  explicit GateFactory(std::shared_ptr<ConnectionState> state) : state_(std::move(state)) {}

  grpc::experimental::Interceptor* CreateClientInterceptor(ClientRpcInfo* call) override {
    latest_gate = {call, Forked() || OwnCallScope::active() ? nullptr : new Gate(*state_, *call)};
    return latest_gate.second;
  }

 private:
  const std::shared_ptr<ConnectionState> state_;
};

// Adds redial's diagnosis to a failed call's status before the user's interceptors see the status.
// The Gate, redial's first interceptor, normally adds the diagnosis. But a status passes through
// the interceptors from last to first. So if the user has interceptors, an Explainer is placed
// after them and calls the Gate from there.
class Explainer : public grpc::experimental::Interceptor {
 public:
  explicit Explainer(Gate* gate) : gate_(gate) { gate->has_explainer = true; }

  void Intercept(Batch* batch) override {
    if (batch->QueryInterceptionHookPoint(Hook::POST_RECV_STATUS)) return gate_->Explain(batch);
    if (batch->QueryInterceptionHookPoint(Hook::PRE_SEND_CANCEL)) gate_->AwaitRelease();
    batch->Proceed();
  }

 private:
  Gate* const gate_;
};

class ExplainerFactory : public grpc::experimental::ClientInterceptorFactoryInterface {
 public:
  // Makes an Explainer, the interceptor that adds redial's diagnosis to a failed call's status. It
  // needs the call's Gate (the first interceptor), which is normally in `latest_gate`. But a user's
  // factory may have started another RPC on this thread, overwriting `latest_gate`. `call` then
  // gets no Explainer, and the Gate adds the diagnosis instead.
  grpc::experimental::Interceptor* CreateClientInterceptor(ClientRpcInfo* call) override {
    return latest_gate.first == call && latest_gate.second != nullptr
               ? new Explainer(latest_gate.second)
               : nullptr;
  }
};

}  // namespace

InterceptorFactories MakeCallGate(std::shared_ptr<ConnectionState> state) {
  InterceptorFactories factories;
  factories.push_back(std::make_unique<GateFactory>(std::move(state)));
  return factories;
}

InterceptorFactories MakeCallExplainer() {
  InterceptorFactories factories;
  factories.push_back(std::make_unique<ExplainerFactory>());
  return factories;
}

}  // namespace redial::internal
