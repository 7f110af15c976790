#include "supervisor/runner.h"

#include <cassert>
#include <future>

#include <absl/time/clock.h>

#include "diagnosis/finding.h"
#include "dial/listeners.h"
#include "supervisor/live_world.h"
#include "supervisor/supervisor.h"
#include "tls/renewal.h"

namespace redial::internal {
namespace {

constexpr absl::Duration kTrustListenerCountFor = absl::Milliseconds(100);

// Whether several sockets listen at `peer`. Finding out is slow, because the kernel walks all of
// its listeners, and some programs open a new connection for every RPC. So the answer "no" is
// cached for a moment. Use only on the event loop.
bool HasSeveralListeners(const Address& peer) {
  static auto* const kLatestAlone = new std::optional<std::pair<Address, Time>>;
  auto& alone = *kLatestAlone;
  if (alone && alone->first == peer && Now() < alone->second + kTrustListenerCountFor) return false;
  if (ListenersOf(peer).size() > 1) return true;
  alone.emplace(peer, Now());
  return false;
}

}  // namespace

// The state that exists from Start() until the connection is closed. Used only on the event loop.
struct SupervisorRunner::Running {
  Running(SupervisorRunner& owner, Parts given)
      : parts(std::move(given)),
        update([&owner] { owner.Update(); }),
        world(owner.plan_, parts.tools, *owner.hand_off_, *parts.driver,
              [&owner] { return owner.state_.has_subscribers(); }),
        supervisor({*owner.plan_, world, *parts.driver, update}, owner.began_, FreshSeed()) {}

  const Parts parts;
  const Task update;
  Job metrics;
  Job certificate_news;
  Timer timer;
  LiveWorld world;
  // Declared last, so that it is destroyed first and cancels its pending work while the members
  // that the work uses still exist.
  Supervisor supervisor;
};

SupervisorRunner::SupervisorRunner(std::shared_ptr<const Plan> plan, const Log& log,
                                   EventLog::Callback on_event, Time began)
    : plan_(std::move(plan)),
      began_(began),
      hand_off_(std::make_shared<HandOff>(*plan_)),
      state_(plan_->target.text, began, [this] { Nudge(); }),
      log_(log, std::move(on_event)) {}

SupervisorRunner::~SupervisorRunner() = default;

void SupervisorRunner::Start(Parts parts) {
  hand_off_->Listen([weak = weak_from_this()] {
    Post([weak] {
      if (const auto self = weak.lock()) self->Update();
    });
  });
  Job metrics = AddToMetrics(plan_->target.text,
                             [this, calls = parts.count_calls] { return counters(calls()); });
  Dispatch([this, self = shared_from_this(), parts = std::move(parts),
            metrics = std::move(metrics)] {
    running_ = std::make_unique<Running>(*this, parts);
    running_->metrics = metrics;
    if (parts.certificates) {
      running_->certificate_news = parts.certificates->Subscribe([this](const std::string& why) {
        Event event;
        event.type = Event::Type::kCertificatesIgnored;
        event.level = Event::Level::kWarning;
        event.connections = state_.report().connections;
        event.warning = "The renewed certificate files cannot be used (" + why +
                        "). The last good set stays in use until they are mended.";
        Emit(std::move(event));
      });
    }
    Update();
  });
}

void SupervisorRunner::Nudge() {
  Post([self = shared_from_this()] { self->Update(); });
}

void SupervisorRunner::CatchUp() {
  if (OnLoop()) return;
  if (const Report report = state_.report(); report.ready || report.admission == Admission::kEnded)
    return;
  const auto updated = std::make_shared<std::promise<void>>();
  const std::future<void> done = updated->get_future();
  Post([self = shared_from_this(), updated] {
    self->Update();
    updated->set_value();
  });
  done.wait();
}

void SupervisorRunner::BeginClose(void (*run_on_loop)(Task)) {
  MutexLock lock(announcing_);
  if (!state_.Close()) return;
  EmitFailedCalls();
  hand_off_->End();
  lock.Unlock();
  run_on_loop([self = shared_from_this()] { self->running_.reset(); });
}

Diagnosis DiagnoseWithPort(const PublishedState& state) {
  const Report report = state.report();
  Diagnosis diagnosis = state.ToDiagnosis(report);
  if (report.ready && report.peer && diagnosis.warning.empty())
    diagnosis.warning = SharedPortWarning(*report.peer);
  return diagnosis;
}

Counters SupervisorRunner::counters(const CallCounts& calls) const {
  const Report report = state_.report();
  const absl::Duration present = report.is_outage ? Now() - report.began : absl::ZeroDuration();
  Counters counters{report.ready && !report.stopped ? 1 : 0,
                    report.total_attempts,
                    report.connections,
                    report.outages,
                    report.past_downtime + present,
                    calls,
                    report.failed_attempts,
                    {}};
  const MutexLock lock(calls_mutex_);
  for (const auto& [cause, filter] : failed_calls_) counters.failed_calls[cause] = filter.total();
  return counters;
}

std::optional<Diagnosis> SupervisorRunner::ExplainCall(FailedCall call, int64_t first_socket,
                                                       bool channel_is_ready) {
  ChannelSockets& sockets = hand_off_->sockets();
  if (const std::optional<BreakText> text = ReadBreak(*plan_, call)) {
    if (!Mentions(call.message, {"goaway"})) sockets.NoteCutCall();
    call.loss = sockets.FindLoss(first_socket, *text, channel_is_ready);
  }
  std::optional<Diagnosis> why = ExplainFailedCall(*plan_, call);
  if (!why) {
    if (const char* const guess = GuessWhyCancelled(call))
      LogFailedCall(Cause::kUnknown, guess, Event::Level::kWarning, channel_is_ready);
    return why;
  }
  // A broken connection is logged separately, as a `lost` event, if the outage lasts. So a call
  // that failed for that reason is logged only at the info level.
  const bool is_plain_break = call.loss && why->cause != Cause::kUnknown;
  LogFailedCall(*why->cause, why->hint,
                is_plain_break ? Event::Level::kInfo : Event::Level::kWarning, channel_is_ready);
  return why;
}

void SupervisorRunner::LogFailedCall(Cause cause, const std::string& hint, Event::Level level,
                                     bool channel_is_ready) {
  Event event;
  event.type = Event::Type::kCallFailed;
  event.level = level;
  event.cause = cause;
  event.hint = hint;
  {
    const MutexLock lock(calls_mutex_);
    if (!failed_calls_[cause].Admit(event, Now())) return;
  }
  const MutexLock lock(announcing_);
  failed_calls_to_emit_.push_back(std::move(event));
  const Report report = state_.report();
  const bool connection_was_announced =
      report.ready || (!channel_is_ready && report.times_ready > 0);
  if (connection_was_announced) return EmitFailedCalls();
  // A call can be sent, and fail, before the supervisor has seen that the channel is connected. Let
  // the supervisor catch up, so that the connection's "ready" event comes before the call's event.
  Post([self = shared_from_this()] {
    self->Update();
    const MutexLock emitting(self->announcing_);
    self->EmitFailedCalls();
  });
}

void SupervisorRunner::EmitFailedCalls() {
  for (Event& event : std::exchange(failed_calls_to_emit_, {})) {
    event.connections = state_.report().connections;
    Emit(std::move(event));
  }
}

void SupervisorRunner::Update() {
  if (!running_ || state_.closed()) return;
  Supervisor& supervisor = running_->supervisor;
  supervisor.Update();
  assert(supervisor.FindBrokenInvariant() == nullptr);
  running_->timer.Set(supervisor.wake_at(), running_->update);
  const Report& report = supervisor.report();
  if (report.admission == Admission::kEnded) hand_off_->End();
  // The report goes to two places: on_report applies it to the calls, and Announce() publishes it
  // to other threads. If the connection accepts calls, on_report runs first, so that a thread which
  // sees "ready" can make calls. If the connection does not accept calls, Announce() runs first, so
  // that a caller whose call is failed can read the reason.
  const bool opens = report.admission == Admission::kOpen;
  if (!opens && state_.report().admission == Admission::kOpen) {
    // The connection has just stopped accepting calls. New calls must start waiting before the
    // report is published, but no call may fail until afterwards. `cutoffs` says which waiting
    // calls must fail, so first apply a copy of the report with `cutoffs` cleared.
    Report holding = report;
    holding.admission = Admission::kWaiting;
    holding.cutoffs = {};
    running_->parts.on_report(holding);
  }
  if (!opens) Announce(supervisor);
  running_->parts.on_report(report);
  if (opens) Announce(supervisor);
}

void SupervisorRunner::Announce(Supervisor& supervisor) {
  const Report& report = supervisor.report();
  const MutexLock lock(announcing_);
  state_.Set(report);
  if (state_.closed()) return;
  for (Event& event : supervisor.TakeEvents()) {
    const bool is_routine = event.type == Event::Type::kReady && event.level == Event::Level::kInfo;
    // With several listeners on the server's port, the event may yet gain a warning.
    if (is_routine && !running_->parts.wants_routine_ready &&
        (!report.peer || !HasSeveralListeners(*report.peer)))
      continue;
    std::function<std::string()> find_warning;
    if (report.peer && (event.type == Event::Type::kReady || event.type == Event::Type::kRecovered))
      find_warning = [peer = *report.peer] { return SharedPortWarning(peer); };
    Emit(std::move(event), std::move(find_warning));
  }
}

void SupervisorRunner::Emit(Event event, std::function<std::string()> find_warning) {
  event.time = absl::Now();
  event.target = plan_->target.text;
  has_emitted_ = true;
  log_.Emit(std::move(event), std::move(find_warning));
}

}  // namespace redial::internal
