// The supervisor once gRPC has connected: the health check, on_connect, and the connection's end.
#include <absl/strings/str_cat.h>

#include "diagnosis/explain.h"
#include "supervisor/supervisor.h"

namespace redial::internal {
namespace {

// A server that hangs up sooner than this is flapping, not closing idle or old connections.
constexpr absl::Duration kShortestUsefulConnection = absl::Milliseconds(100);

}  // namespace

void Supervisor::On(const Connected& news) {
  if (report_.attempts == 0) CountAttempt();
  report_.peer = last_connected_ = news.peer;
  if (!report_.stopped) report_.failure.reset();  // calls that fail at once still need a reason
  connected_at_ = now_;
  silent_dials_ = 0;
  proven_.reset();
  probe_.reset();
  probes_ = {};
  last_knock_.reset();
  failure_took_ = {};
  lookups_ = {};
  untried_ = {};
  world_.CountLocalPollers(false);
  if (!CallsNeedReady()) AdmitCalls();
  CheckHealth();
}

void Supervisor::CheckHealth() {
  health_ = {};
  if (!to_.health_service) return RunOnConnect();
  const RequestId request = Enter(State::kCheckingHealth);
  step_ = world_.CheckHealth(request);
}

void Supervisor::On(const HealthSeen& result) {
  const bool passes = result.health.passes();
  if (result.request == awaited_) {
    health_ = result.health;
    if (passes) return RunOnConnect();
  } else if (result.request != health_follower_.first) {
    return;
  } else if (state_ == State::kReady && !passes) {
    health_ = result.health;
    BeginOutage();
    if (state_ == State::kLost) return;
    CountAttempt();
  } else {
    if (state_ == State::kNotReady && passes && !health_.passes()) next_attempt_at_ = now_;
    return;
  }
  Record(SeenOfStep());
  FailAttempt(Step::kNone);
}

void Supervisor::RunOnConnect() {
  if (!settings_.has_on_connect) return BecomeReady();
  const RequestId request = Enter(State::kRunningOnConnect);
  step_ = world_.RunOnConnect(request);
}

void Supervisor::On(const OnConnectReturned& result) {
  if (result.request != awaited_) return;
  if (!result.error) return BecomeReady();
  Observation seen = SeenOfStep();
  seen.addresses[0].on_connect_error = result.error;
  Record(seen);
  FailAttempt(Step::kNone);
}

void Supervisor::BecomeReady() {
  Enter(State::kReady);
  AdmitCalls();
  wait_ = {};
  if (std::exchange(report_.is_outage, false)) report_.past_downtime += now_ - report_.began;
  report_.ready = true;
  ++report_.times_ready;
  report_.ended = now_;
  report_.stopped.reset();
  report_.failure.reset();
  if (to_.health_service) report_.warning = Explain(to_, SeenOfStep()).diagnosis.warning;
  if (settings_.follow_health) {
    const RequestId request = ++last_request_;
    health_follower_ = {request, world_.FollowHealth(request)};
  }
  events_.Ready(now_);
}

// The count rises in the same report that releases the calls, so a worker cannot miss it.
void Supervisor::AdmitCalls() {
  if (!std::exchange(admitting_, true)) ++report_.connections;
}

void Supervisor::On(const Disconnected& news) {
  const bool was_ready = state_ == State::kReady;
  const absl::Duration lifetime = now_ - connected_at_;
  const bool was_good = news.answered || lifetime >= kStableAfter;
  ++report_.disconnections;
  admitting_ = false;
  health_follower_ = {};
  dialled_ = std::exchange(report_.peer, std::nullopt);
  Enter(State::kBackingOff);
  if (was_ready || (!settings_.reconnect && report_.connections > 0)) BeginOutage();
  if (!IsWaiting()) return;
  if (!was_ready) return FailAttempt(Step::kDial);

  if (was_good) delays_.StartOver();
  if (!was_good) next_attempt_at_ = attempt_began_ + delays_.Next();
  if (was_good || lifetime >= kShortestUsefulConnection) {
    call_may_skip_delay_ = true;
  } else if (next_attempt_at_ > now_) {
    Record(SeenOfStep());
    world_.Park();
  }
}

void Supervisor::BeginOutage() {
  if (IsConnected() && now_ - *report_.ended >= kStableAfter) delays_.StartOver();
  admitting_ = report_.ready = false;
  report_.warning.clear();
  BeginWait(settings_.outage_timeout, 0);
  if (settings_.reconnect) return;
  Diagnosis failure = ExplainFailure(to_, SeenOfStep()).diagnosis;
  failure.hint = absl::StrCat("The connection to ", to_.target.text,
                              IsConnected() ? " stopped serving" : " ended",
                              ", and options.reconnect is off. Start the job again, or turn that "
                              "on if the server can resume.");
  Finish(State::kLost);
  report_.failure = std::make_shared<const Diagnosis>(std::move(failure));
  Stop(StopReason::kLost);
}

}  // namespace redial::internal
