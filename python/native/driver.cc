#include "driver.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "diagnosis/call_rules.h"
#include "diagnosis/explain.h"
#include "diagnosis/health_reply.h"
#include "grpc/compat/early_goaway.h"
#include "log/format.h"
#include "news.h"
#include "options/arguments.h"
#include "probe/health.h"
#include "probe/probe.h"
#include "runtime/workers.h"
#include "supervisor/first_wait.h"

namespace redial::python {

using internal::ChannelState;
using internal::Dump;
using internal::Health;
using internal::Job;
using internal::MutexLock;
using internal::Task;

grpc_socket_mutator* PythonDriver::MakeMutator(int64_t number) {
  latest_mutator_ = number;
  return BorrowMutator([weak = weak_from_this(), number](int fd) {
    const std::shared_ptr<PythonDriver> self = weak.lock();
    return self && self->Mutate(number, fd);
  });
}

bool PythonDriver::Mutate(int64_t mutator, int fd) {
  const auto is_current = [this, mutator] { return latest_mutator_ == mutator; };
  const std::shared_ptr<internal::SupervisorRunner> started = runner();
  if (!started || !is_current()) return false;
  internal::HandOff& hand_off = *started->hand_off();
  // Python only polls the channel's state, and could miss the gap between two connections. So
  // Python is told when a channel that was last reported READY dials again.
  const bool replaces = state_ == ChannelState::kReady && !plan_.is_load_balanced;
  // This message makes Python stop treating the channel as READY. It must be sent before the state
  // is changed below. That change makes the supervisor send Python a "wake" message, and Python
  // ignores "wake" for a READY channel.
  if (replaces) Say("dials_again", absl::StrCat(mutator));
  // If this mutator returns false, a call with a retry policy uses up a retry. To avoid that,
  // hand_off.Mutate() below blocks briefly while redial connects a new socket.
  //
  // redial reconnects only after the state has left kReady. Python cannot be relied on to report
  // that, because this thread may hold the GIL while it blocks. So the state is changed here,
  // unless calls must also wait for the user's on_connect callback or a health check.
  if (replaces && plan_.has_retry_policy && !plan_.calls_need_ready())
    internal::Post([self = shared_from_this()] { self->ChangeState(ChannelState::kConnecting); });
  bool dials = false;
  if (spent_mutator_ == mutator) {
    hand_off.Refuse();
  } else {
    if (state_ == ChannelState::kFailed) hand_off.RenewOffer();
    dials = hand_off.Mutate(fd, internal::HasEarlyGoaway, is_current);
    if (dials && plan_.supplies_sockets && ChannelsAreSingleUse(plan_)) spent_mutator_ = mutator;
  }
  // "poll_soon" makes Python read the channel's state at once. Two cases do not need it:
  // - `dials`, on redial's socket, with no earlier failure. Python asked for this dial, and has
  //   been polling since.
  // - `!dials`, on a channel that had already failed. The state does not change.
  const bool had_failed = state_ == ChannelState::kFailed;
  if (dials ? had_failed || !plan_.supplies_sockets : !had_failed) Say("poll_soon");
  return dials;
}

// Asks Python to make its grpcio channel connect.
//
// redial allows most channels only one connection each. If redial has a new socket ready for gRPC
// (IsOnOffer), a channel that has already connected cannot take it. So the message then carries
// that channel's ID, `spent_mutator_`, and Python replaces the channel. Otherwise it carries 0.
void PythonDriver::Wake(bool /*skip_backoff*/) {
  // Read `spent_mutator_` before calling IsOnOffer(). In the other order, a channel could take the
  // socket in between, and Python would be told to replace a channel that had only just connected.
  const int64_t spent = spent_mutator_;
  Say("wake", absl::StrCat(runner()->hand_off()->IsOnOffer() ? spent : 0));
}

void PythonDriver::OnEvent(const Event& event) {
  Json message = {{"time", absl::ToDoubleSeconds(event.time - absl::UnixEpoch())},
                  {"json", internal::FormatJson(event, {})},
                  {"text", nullptr}};
  if (!request_.is_of_command) {
    message["text"] = "redial: " + internal::FormatText(event, {});
  } else if (event.type == Event::Type::kReady || event.type == Event::Type::kRecovered) {
    const MutexLock lock(mutex_);
    arrival_ = std::make_unique<Event>(event);
  }
  Say("event", Dump(message));
}

command::Result PythonDriver::ResultOfWait() const {
  {
    const MutexLock lock(mutex_);
    if (arrival_) return command::ResultOfArrival(*arrival_, DescribeRecipe(request_));
  }
  return command::ResultOfAbsence(FindFailure(/*first_wait=*/nullptr));
}

void PythonDriver::Start(bool wants_ready) {
  const auto started = std::make_shared<internal::SupervisorRunner>(
      request_.plan, request_.is_of_command ? request_.log : Log{Log::Format::kOff, nullptr, {}},
      [weak = weak_from_this()](const Event& event) {
        if (const std::shared_ptr<PythonDriver> self = weak.lock()) self->OnEvent(event);
      },
      internal::Now());
  {
    const MutexLock lock(mutex_);
    runner_ = started;
  }
  started->Start({shared_from_this(), shared_from_this(), request_.certificates,
                  [this](const internal::Report& report) { OnReport(report); },
                  [self = shared_from_this()] { return self->calls(); }, wants_ready});
}

void PythonDriver::Check() {
  // The TLS client is made and cached now, so that the time this takes does not count against the
  // check's time limit.
  GetTlsClient();
  internal::Post([self = shared_from_this(), began = internal::Now()] {
    self->check_ = StartProbe(
        self->request_.plan, self, OrderCheck(self->plan_.settings),
        [self = self.get(), began](const internal::Observation& seen) {
          const std::shared_ptr<PythonDriver> alive = self->shared_from_this();
          // ExplainCheck() reads /proc, which is too slow for the event loop's thread.
          internal::Workers::ForFiles().RunEvenIfStarved([alive, seen, began] {
            alive->Say("checked", Dump(internal::ToJson(ExplainCheck(alive->plan_, seen, began))));
          });
          self->check_.reset();
        });
  });
}

// Returns the channel's state, except that after Close() it pretends to be kConnecting.
//
// The pretence makes Dial::~Dial() shut down the socket of an unfinished handshake, which gRPC 1.51
// would otherwise leak. That destructor acts only if the state is kConnecting or kFailed, so as not
// to break running calls. After Close() there are no calls to protect.
ChannelState PythonDriver::State() {
  return is_closed_ ? ChannelState::kConnecting : state_.load();
}

bool PythonDriver::Close() {
  const std::shared_ptr<internal::SupervisorRunner> started = runner();
  // A call can succeed before the "ready" event has been queued. Closing must not lose that event.
  if (started && state_ == ChannelState::kReady) started->CatchUp();
  is_closed_ = true;
  if (!started) return false;
  started->BeginClose(internal::Dispatch);
  return started->has_emitted();
}

void PythonDriver::Flush() const { runner()->FinishClose(internal::Now()); }

void PythonDriver::SetState(ChannelState state, bool answered) {
  if (state == ChannelState::kReady && ChannelsAreSingleUse(plan_))
    spent_mutator_ = latest_mutator_.load();
  internal::Dispatch([self = shared_from_this(), state, answered] {
    if (answered) self->sockets().NoteAnswer(/*first=*/0);
    ++self->states_;
    self->ChangeState(state);
  });
}

void PythonDriver::ChangeState(ChannelState state) {
  state_ = state;
  const std::shared_ptr<Task> on_left = std::exchange(watch_, {}).lock();
  on_left ? Task{*on_left}() : runner()->Nudge();
}

void PythonDriver::NoteCalls(const WaitingCalls& calls) {
  MutexLock lock(mutex_);
  const internal::Demand before = demand_;
  calls_.waiting = calls.count;
  calls_.waited += calls.newly_waited;
  calls_.failed_waiting += calls.newly_failed;
  demand_.latest_call = std::max(before.latest_call, calls.latest_number);
  demand_.has_calls = calls_.waiting > 0;
  demand_.has_impatient_calls = calls.any_is_impatient;
  const bool has_grown = demand_.latest_call > before.latest_call ||
                         (demand_.has_calls && !before.has_calls) ||
                         (demand_.has_impatient_calls && !before.has_impatient_calls);
  if (has_grown && runner_) runner_->Nudge();
}

void PythonDriver::SetHasWatchers(bool has_watchers) {
  const MutexLock lock(mutex_);
  demand_.has_watchers = has_watchers;
  if (has_watchers && runner_ && state_ != ChannelState::kReady) runner_->Nudge();
}

internal::Demand PythonDriver::ReadDemand() {
  const MutexLock lock(mutex_);
  return demand_;
}

void PythonDriver::Answer(Json answer) {
  internal::Dispatch([self = shared_from_this(), answer = std::move(answer)] {
    const auto job = self->jobs_.find(answer.at("job").get<int64_t>());
    if (job != self->jobs_.end()) OnAnswer{job->second}(answer);
  });
}

// If redial supplies the sockets, the connection has ended when the latest socket is closed or its
// peer has hung up. If gRPC connects its own sockets, it may try several addresses at once and
// close the losers. A closed socket then proves nothing, so LatestHasEnded() counts only a hang-up
// on a socket that is still open. If gRPC is also balancing load across its sockets, the result is
// always false.
bool PythonDriver::HasEnded() const {
  internal::ChannelSockets& all = sockets();
  return plan_.supplies_sockets ? all.AnyHasEnded(all.latest())
                                : !plan_.is_load_balanced && all.LatestHasEnded();
}

Diagnosis PythonDriver::FindFailure(const Json& first_wait) const {
  Diagnosis why;
  why.target = plan_.target.text;
  if (const std::shared_ptr<internal::SupervisorRunner> started = runner()) {
    internal::Report report = started->state().report();
    if (!first_wait.is_null()) {
      // Python's time.monotonic() reads the same clock as internal::Now(), so its value can be
      // used.
      const internal::Time began = absl::Seconds(first_wait.at(0).get<double>());
      const internal::FirstWait own{began, began + plan_.settings.timeout, first_wait.at(1)};
      report = own.ApplyTo(report, internal::Now());
    }
    why = started->state().ToFailure(report);
  }
  return why;
}

Json PythonDriver::DescribeFailure(const Json& first_wait) const {
  const Diagnosis why = FindFailure(first_wait);
  return {{"message", internal::DescribeWait(why)}, {"diagnosis", internal::ToJson(why)}};
}

Json PythonDriver::DescribeCounters() const {
  const std::shared_ptr<internal::SupervisorRunner> started = runner();
  if (started && state_ == ChannelState::kReady) started->CatchUp();
  const internal::Counters all = started ? started->counters(calls()) : internal::Counters{};
  return Json::array({all.attempts, all.connections, all.outages,
                      absl::ToDoubleSeconds(all.downtime), all.calls.waited,
                      all.calls.failed_waiting, all.calls.waiting});
}

Json PythonDriver::ExplainCall(const Json& facts) const {
  const internal::FailedCall call{facts.at("code"),
                                  facts.at("message"),
                                  facts.at("debug"),
                                  facts.at("metadata_bytes"),
                                  plan_.security != internal::Security::kPlaintext,
                                  facts.at("awaits_credentials"),
                                  std::nullopt};
  const std::shared_ptr<internal::SupervisorRunner> started = runner();
  const std::optional<Diagnosis> why =
      started ? started->ExplainCall(call, facts.at("socket"), facts.at("ready")) : std::nullopt;
  if (!why) return nullptr;
  return {{"message", internal::AppendCause(call.message, *why)},
          {"diagnosis", internal::ToJson(*why)}};
}

std::shared_ptr<const internal::Pems> PythonDriver::pems() const {
  return request_.certificates ? request_.certificates->pems() : request_.pems;
}

// Runs `on_left` at the next ChangeState(). The `state` argument can be ignored. The caller read it
// from `state_`, our copy of the channel's state, during the event loop's current task. That copy
// changes only on the event loop, so it cannot have changed since.
Job PythonDriver::Watch(ChannelState /*state*/, Task on_left) {
  const auto job = std::make_shared<Task>(std::move(on_left));
  watch_ = job;
  return job;
}

// A HealthStub that asks Python to make the health calls, on the current grpcio channel.
class PythonDriver::HealthOrders : public internal::HealthStub {
 public:
  explicit HealthOrders(PythonDriver& driver) : driver_(driver) {}

  bool IsConnected() override { return driver_.State() == ChannelState::kReady; }

  Job Check(internal::OnHealthReply on_end) override {
    return driver_.Order("check_health", Json::object(),
                         [&driver = driver_, on_end](const Json& answer) {
                           on_end(driver.ReadHealthAnswer(answer));
                         });
  }

  Job Watch(internal::OnHealthReply on_response, internal::OnHealthReply on_end) override {
    return driver_.Order(
        "watch_health", Json::object(),
        [&driver = driver_, on_response, on_end](const Json& answer) {
          (answer.at("has_ended") == true ? on_end : on_response)(driver.ReadHealthAnswer(answer));
        });
  }

 private:
  PythonDriver& driver_;
};

Job PythonDriver::CheckHealth(internal::OnHealth on_done) {
  HealthOrders stub(*this);
  return internal::CheckHealth(request_.plan, stub, std::move(on_done));
}

Job PythonDriver::FollowHealth(internal::OnHealth on_change) {
  return internal::FollowHealth(request_.plan, std::make_shared<HealthOrders>(*this),
                                std::move(on_change));
}

Job PythonDriver::RunOnConnect(std::function<void(const absl::Status&)> on_done) {
  return Order("on_connect", Json::object(), [on_done](const Json& answer) {
    on_done({answer.at("code"), answer.at("message").get<std::string>()});
  });
}

// Nearly always, all channels use the same certificates. So the latest TlsClient is cached.
std::shared_ptr<const internal::TlsClient> PythonDriver::GetTlsClient() const {
  static internal::Mutex mutex;
  static auto* const kLatest =
      new std::pair<internal::Pems, std::shared_ptr<const internal::TlsClient>>;
  const std::shared_ptr<const internal::Pems> own = pems();
  if (!own) {
    static const auto* const kWithoutRoots =
        new std::shared_ptr(internal::TlsClient::Make(nullptr));
    return *kWithoutRoots;
  }
  const MutexLock lock(mutex);
  if (kLatest->second && kLatest->first == *own) return kLatest->second;
  internal::Pems whole = *own;
  if (whole.roots.empty()) {
    Tls bundle;
    bundle.ca_file = request_.default_roots_file;
    whole.roots = internal::ReadPems(bundle, absl::ZeroDuration()).value_or(whole).roots;
  }
  *kLatest = {*own, internal::TlsClient::Make(&whole)};
  return kLatest->second;
}

Job PythonDriver::AskGrpc(internal::AddressObservation* seen, internal::Depth depth,
                          std::function<bool(int)> mutate, Task on_done) const {
  using Kind = internal::Verdict::Kind;
  seen->grpc = {Kind::kSilent, ""};
  seen->health = {};
  // The callback passed to Order() holds `mutator`, and so keeps it until the job is cancelled.
  std::shared_ptr<grpc_socket_mutator> mutator;
  if (mutate) mutator.reset(BorrowMutator(std::move(mutate)), ReturnMutator);
  Json order = {{"uri", ProbeUri(plan_, seen->address)},
                {"mutator", reinterpret_cast<uintptr_t>(mutator.get())},
                {"calls", depth == internal::Depth::kCall}};
  return Order("probe", std::move(order),
               [this, seen, depth, on_done, mutator](const Json& answer) {
                 const bool is_connected = answer.at("is_connected");
                 if (answer.contains("code")) {
                   NoteProbeCall(plan_, ReadHealthAnswer(answer), is_connected, *seen);
                   if (seen->grpc.kind != Kind::kSilent) on_done();
                 } else if (depth == internal::Depth::kCall) {
                   seen->grpc.kind = Kind::kConnected;
                   seen->health.kind = Health::Kind::kSilent;
                 } else {
                   seen->grpc.kind = is_connected ? Kind::kConnected : Kind::kFailed;
                   on_done();
                 }
               });
}

void PythonDriver::Say(const char* what, absl::string_view json) const { Tell(id_, what, json); }

Job PythonDriver::Order(const char* what, Json order, OnAnswer on_answer) const {
  const int64_t job = ++last_job_;
  jobs_[job] = std::move(on_answer);
  order["job"] = job;
  Say(what, Dump(order));
  return {&jobs_, [self = shared_from_this(), job](void* /*unused*/) {
            self->jobs_.erase(job);
            self->Say("cancel", absl::StrCat(job));
          }};
}

internal::HealthReply PythonDriver::ReadHealthAnswer(const Json& answer) const {
  internal::HealthReply reply;
  reply.code = answer.at("code");
  reply.message = HideValues(request_.headers, reply.code, answer.at("message"));
  if (!answer.at("serving_status").is_null()) reply.serving_status = answer["serving_status"];
  answer.at("trailers").get_to(reply.trailers);
  return reply;
}

// Passes the supervisor's report to Python if it has changed in a way that matters there. Most
// reports only add one more refused attempt, which is not worth waking Python for.
void PythonDriver::OnReport(const internal::Report& report) {
  const std::tuple news(report.admission, report.cutoffs, report.ready, report.stopped,
                        report.failure != nullptr, report.times_ready, states_);
  if (std::exchange(told_, news) == news) return;
  // The order is that of the fields of Report in redial/_supervised/supervisor.py.
  const std::tuple fields(static_cast<int>(report.admission), report.cutoffs.one_attempt,
                          report.cutoffs.budget, report.connections, report.times_ready, states_,
                          sockets().latest(), report.ready, report.failure != nullptr,
                          report.stopped.has_value(), report.stopped == StopReason::kIncurable);
  Say("report", absl::StrCat("[", absl::StrJoin(fields, ","), "]"));
}

internal::CallCounts PythonDriver::calls() const {
  const MutexLock lock(mutex_);
  return calls_;
}

std::shared_ptr<internal::SupervisorRunner> PythonDriver::runner() const {
  const MutexLock lock(mutex_);
  return runner_;
}

}  // namespace redial::python
