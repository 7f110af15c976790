#include "link.h"

#include "diagnosis/call_rules.h"
#include "diagnosis/explain.h"
#include "log/format.h"
#include "net/probe.h"
#include "options/arguments.h"

namespace redial::python {

using internal::ChannelState;
using internal::Health;
using internal::Job;
using internal::MutexLock;
using internal::Task;

grpc_socket_mutator* Link::MakeMutator() {
  return internal::MakeSocketMutator([weak = weak_from_this(), number = ++mutators_](int fd) {
    const std::shared_ptr<Link> self = weak.lock();
    return self && self->mutators_ == number && self->Mutate(fd);
  });
}

bool Link::Mutate(int fd) {
  const std::shared_ptr<internal::Supervision> started = supervision();
  if (!started) return false;
  // Python looks only now and then, and could miss the gap between two connections.
  const bool replaces = state_ == ChannelState::kReady && !plan_.balanced;
  if (state_ == ChannelState::kFailed) started->hand_off()->RenewOffer();
  const bool dials = started->hand_off()->Mutate(fd);
  // Python expects what follows a wake, and a channel that has failed asks again and again.
  if (replaces || (dials ? state_ == ChannelState::kFailed || !plan_.hands_off
                         : state_ != ChannelState::kFailed))
    Say(replaces ? "dials_again" : "stirred");
  return dials;
}

void Link::Start(bool wants_ready) {
  const auto started = std::make_shared<internal::Supervision>(
      request_.plan, Log{Log::Format::kOff, nullptr, {}},
      [weak = weak_from_this(), wants_ready](const Event& event) {
        if (event.type == Event::Type::kReady && event.level == Event::Level::kInfo && !wants_ready)
          return;
        const std::shared_ptr<Link> self = weak.lock();
        if (!self) return;
        self->Say("event", {{"time", absl::ToDoubleSeconds(event.time - absl::UnixEpoch())},
                            {"line", internal::FormatJson(event, {})}});
      },
      internal::Now());
  {
    const MutexLock lock(mutex_);
    supervision_ = started;
  }
  started->Start({shared_from_this(), shared_from_this(), request_.certificates,
                  [this](const internal::Report& report) { OnReport(report); },
                  [self = shared_from_this()] { return self->calls(); }});
}

void Link::Check() {
  GetTlsClient();  // here it is not counted against the limit
  internal::Post([self = shared_from_this(), began = internal::Now()] {
    self->check_ = StartProbe(
        self->request_.plan, self, OrderCheck(self->plan_.settings),
        [self = self.get(), began](const internal::Observation& seen) {
          const std::shared_ptr<Link> alive = self->shared_from_this();
          self->Say("checked",
                    {{"diagnosis", internal::ToJson(ExplainCheck(self->plan_, seen, began))}});
          self->check_.reset();
        });
  });
}

void Link::Close() const {
  if (const std::shared_ptr<internal::Supervision> started = supervision()) started->BeginClose();
}

void Link::Flush() const { supervision()->FinishClose(internal::Now()); }

void Link::SetState(ChannelState state, bool answered) {
  internal::Dispatch([self = shared_from_this(), state, answered] {
    if (answered) self->sockets().NoteAnswer(/*first=*/0);
    self->state_ = state;
    ++self->states_;
    const std::shared_ptr<Task> on_left = std::exchange(self->watch_, {}).lock();
    on_left ? Task{*on_left}() : self->supervision()->Nudge();
  });
}

void Link::SetCalls(const internal::CallCounts& calls) {
  MutexLock lock(mutex_);
  const bool is_first = std::exchange(calls_, calls).waiting == 0 && calls.waiting > 0;
  lock.Unlock();
  if (is_first) supervision()->Nudge();
}

void Link::Answer(Json answer) {
  internal::Dispatch([self = shared_from_this(), answer = std::move(answer)] {
    const auto job = self->jobs_.find(answer.at("job").get<int64_t>());
    if (job != self->jobs_.end()) OnAnswer{job->second}(answer);
  });
}

// Where gRPC dials for itself, the latest socket may be one that it closed for losing a race.
bool Link::HasEnded() const {
  internal::ChannelSockets& all = sockets();
  return plan_.hands_off ? all.AnyHasEnded(all.latest()) : !plan_.balanced && all.LatestHasEnded();
}

Json Link::DescribeFailure() const {
  Diagnosis why;
  why.target = plan_.target.text;
  if (const std::shared_ptr<internal::Supervision> started = supervision())
    why = started->state().ToFailure(started->state().report());
  return {{"message", internal::DescribeWait(why)}, {"diagnosis", internal::ToJson(why)}};
}

Json Link::DescribeCounters() const {
  const std::shared_ptr<internal::Supervision> started = supervision();
  if (started && state_ == ChannelState::kReady) started->CatchUp();
  const internal::Counters all = started ? started->counters(calls()) : internal::Counters{};
  return Json::array({all.attempts, all.connections, all.outages,
                      absl::ToDoubleSeconds(all.downtime), all.calls.waited,
                      all.calls.failed_waiting, all.calls.waiting});
}

Json Link::ExplainCall(const Json& facts) const {
  const internal::FailedCall call{facts.at("code"),
                                  facts.at("message"),
                                  facts.at("debug"),
                                  facts.at("metadata_bytes"),
                                  plan_.security != internal::Security::kPlaintext,
                                  facts.at("awaits_credentials"),
                                  std::nullopt};
  const std::shared_ptr<internal::Supervision> started = supervision();
  const std::optional<Diagnosis> why =
      started ? started->ExplainCall(call, facts.at("socket"), facts.at("ready")) : std::nullopt;
  if (!why) return nullptr;
  return {{"message", internal::AppendCause(call.message, *why)},
          {"diagnosis", internal::ToJson(*why)}};
}

std::shared_ptr<const internal::Pems> Link::pems() const {
  return request_.certificates ? request_.certificates->pems() : request_.pems;
}

// The state changes only on the loop, so it is `state` now.
Job Link::Watch(ChannelState /*state*/, Task on_left) {
  const auto job = std::make_shared<Task>(std::move(on_left));
  watch_ = job;
  return job;
}

Job Link::CheckHealth(internal::OnHealth on_done) {
  return Order("check_health", Json::object(),
               [this, on_done](const Json& answer) { on_done(ReadHealth(answer)); });
}

Job Link::FollowHealth(internal::OnHealth on_change) {
  return Order("follow_health", Json::object(),
               [this, on_change](const Json& answer) { on_change(ReadHealth(answer)); });
}

Job Link::RunOnConnect(std::function<void(std::optional<std::string>)> on_done) {
  return Order("on_connect", Json::object(), [this, on_done](const Json& answer) {
    const Json& error = answer.at("error");
    on_done(error.is_null() ? std::nullopt : std::optional(plan_.Scrub(error.get<std::string>())));
  });
}

// Channels nearly always share their certificates, so the latest client is kept.
std::shared_ptr<const internal::TlsClient> Link::GetTlsClient() const {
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

Job Link::AskGrpc(internal::AddressObservation* seen, internal::Depth depth, Task on_done) const {
  using Kind = internal::Verdict::Kind;
  seen->grpc = {Kind::kSilent, ""};
  seen->health = {};
  Json order = {
      {"uri", seen->address && !plan_.route.proxy ? seen->address->ToUri() : OwnDialUri(plan_)},
      {"explains", depth != internal::Depth::kConnect},
      {"calls", depth == internal::Depth::kCall}};
  return Order("probe", std::move(order), [this, seen, depth, on_done](const Json& answer) {
    if (answer.contains("code")) {
      seen->health = ReadHealth(answer);
    } else if (answer.contains("failure")) {
      seen->grpc = {Kind::kFailed, plan_.Scrub(answer["failure"].get<std::string>())};
    } else {
      seen->grpc.kind = Kind::kConnected;
      if (depth == internal::Depth::kCall) return void(seen->health.kind = Health::Kind::kSilent);
    }
    on_done();
  });
}

void Link::Say(const char* what, Json message) const {
  Tell(Json::array({id_, what, std::move(message)}));
}

Job Link::Order(const char* what, Json order, OnAnswer on_answer) const {
  const int64_t job = ++last_job_;
  jobs_[job] = std::move(on_answer);
  order["job"] = job;
  Say(what, std::move(order));
  return {&jobs_, [self = shared_from_this(), job](void* /*unused*/) {
            self->jobs_.erase(job);
            self->Say("cancel", {{"job", job}});
          }};
}

Health Link::ReadHealth(const Json& answer) const {
  const absl::StatusCode code = answer.at("code");
  return InterpretHealth(plan_, code, HideValues(request_.headers, code, answer.at("message")),
                         answer.at("serving"));
}

// Most updates are one more refused attempt, which is not worth waking Python for.
void Link::OnReport(const internal::Report& report) {
  const std::tuple news(report.admission, report.ready, report.stopped.has_value(),
                        report.failure != nullptr, states_);
  if (std::exchange(told_, news) == news) return;
  Say("report", {{"admission", static_cast<int>(report.admission)},
                 {"ready", report.ready},
                 {"stopped", report.stopped.has_value()},
                 {"failing", report.failure != nullptr},
                 {"states", states_},
                 {"socket", sockets().latest()}});
}

internal::CallCounts Link::calls() const {
  const MutexLock lock(mutex_);
  return calls_;
}

std::shared_ptr<internal::Supervision> Link::supervision() const {
  const MutexLock lock(mutex_);
  return supervision_;
}

}  // namespace redial::python
