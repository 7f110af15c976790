// The supervisor once gRPC has connected: becoming ready, and the connection's end.
#include <absl/strings/str_cat.h>

#include "diagnosis/explain.h"
#include "supervisor/supervisor.h"

namespace redial::internal {
namespace {

// A server that hangs up sooner than this is flapping, not closing idle or old connections.
constexpr absl::Duration kShortestUsefulConnection = absl::Milliseconds(100);

}  // namespace

// Creates `session_`, the state of a live connection, when the channel becomes READY, and destroys
// it when the channel leaves READY. Only the channel's state decides whether there is a connection.
// Update() calls this before it looks at other results. A broken connection also fails a pending
// health check, and handling that failure first would wrongly blame the server's health.
void Supervisor::FollowChannel() {
  // Whether a call has been answered on a connection that the supervisor has not seen yet. Read
  // this before the channel's state, so that the state is at least as recent.
  const bool has_new_answer = context_.world.HasNewAnswer();
  const bool ready = context_.driver.State() == ChannelState::kReady;
  if (session_ && (!ready || !watch_)) OnDisconnected();
  if (session_ || IsLost() || !(ready || has_new_answer)) return;
  OnConnected();
  if (ready) return;
  // A connection was made and lost between two updates. It answered a call, so it is counted like
  // any other connection.
  FollowSession();
  OnDisconnected();
}

// Watches for the channel's next change of state. If the channel has entered or left kReady since
// FollowChannel() ran, the watch fires at once.
void Supervisor::WatchChannel() {
  if (IsLost()) return watch_.reset();
  ChannelState state = session_ ? ChannelState::kReady : context_.driver.State();
  if (!session_ && state == ChannelState::kReady) state = ChannelState::kConnecting;
  if (state == ChannelState::kFailed &&
      !(attempt_ && attempt_->step() == Attempt::Step::kHandshake))
    context_.world.NoteFailed();
  if (watch_ && state == watched_state_) return;
  watched_state_ = state;
  watch_ = context_.driver.Watch(state, [this] {
    watch_.reset();
    context_.on_news();
  });
}

void Supervisor::OnConnected() {
  // If gRPC opens its own sockets, it can connect before redial has begun any attempt. Count that
  // as one attempt.
  if (report_.attempts == 0) CountAttempt();
  if (attempt_) attempt_->Succeed();
  attempt_.reset();
  watch_.reset();
  failures_.SettleCounts();
  report_.peer = context_.world.NoteConnected();
  // Attempts continue after the timeout has expired (`stopped`), so a connection can arrive late.
  // Until that connection passes its health check and on_connect callback, new calls can still be
  // failed at once. Those calls need the recorded failure for their status, so keep it.
  if (!report_.stopped) report_.failure.reset();
  history_ = {};
  failures_.BeginNewRun();
  unhealthy_address_.reset();
  had_listener_at_last_look_ = false;
  failures_.ExpectSilence(now_);
  owed_ = {};
  is_polling_slowly_ = false;
  logins_ = {};
  failures_.prober().StartOver();
  book_.StopLookingUp();
  context_.world.CountLocalPollers(false);
  session_.emplace(context_, report_.peer, now_).Begin(now_);
  if (!session_->admits_calls()) return;
  ++report_.connections;
  calls_.NoteOpen();
}

void Supervisor::FollowSession() {
  using News = Session::News;
  const News news = session_ ? session_->Advance(now_) : News::kNone;
  if (news == News::kNone) return;
  if (news == News::kReady) return BecomeReady();
  if (news == News::kServingAgain) return void(next_attempt_at_ = now_);
  failures_.NoteTimeToFail(news == News::kFailed ? now_ - session_->step_began()
                                                 : absl::ZeroDuration());
  if (news == News::kStoppedServing) {
    if (now_ - *report_.ended >= kStableAfter) delays_.StartOver();
    failures_.Record(session_->SeenSoFar(), now_);
    BeginOutage();
    if (IsLost()) return;
    CountAttempt();
  }
  const Observation seen = session_->SeenSoFar();
  // Over TLS, a front end such as nginx may answer the health check with HTTP 400. That can mean a
  // missing or bad client certificate, or some other fault in the request. To tell which, redial
  // must know whether the front end asked for a certificate. Only a probe can see that, because a
  // probe makes a diagnostic TLS handshake of its own.
  const bool needs_probe =
      seen.addresses[0].health.http_status == 400 && context_.plan.security != Security::kPlaintext;
  if (!needs_probe || !failures_.prober().has_started() || !report_.failure)
    failures_.Record(seen, now_);
  BackOff(Delays::Reach::kNetwork);
  needs_probe ? ExplainHandshake(seen) : LogFailure();
}

void Supervisor::BecomeReady() {
  if (context_.plan.calls_need_ready()) ++report_.connections;
  wait_ = {};
  owed_ = {};
  failures_.prober().StartOver();
  calls_.NoteOpen();
  calls_.NoteReady();
  if (std::exchange(report_.is_outage, false)) report_.past_downtime += now_ - report_.began;
  report_.ready = true;
  ++report_.times_ready;
  report_.ended = now_;
  report_.stopped.reset();
  report_.failure.reset();
  if (context_.plan.health_service)
    report_.warning = Explain(context_.plan, session_->SeenSoFar()).diagnosis.warning;
  events_.Ready(now_);
}

void Supervisor::OnDisconnected() {
  const bool was_ready = report_.ready;
  const absl::Duration lifetime = now_ - session_->connected_at();
  const bool was_good = context_.world.LatestEnding().answered || lifetime >= kStableAfter;
  const bool was_useful = was_good || lifetime >= kShortestUsefulConnection;
  const std::optional<Address> peer = std::exchange(report_.peer, std::nullopt);
  book_.BarOtherJobs(context_.plan.route.first_fallback, peer);
  session_.reset();
  watch_.reset();
  failures_.BeginNewRun();
  if (!settings_.reconnect && report_.connections > 0) failures_.RecordLoss(peer, now_);
  if (was_ready || (!settings_.reconnect && report_.connections > 0)) BeginOutage();
  if (IsLost()) return;
  if (was_useful) history_.previous_server = peer;
  if (!was_ready) {
    failures_.NoteFailedStep(Attempt::Step::kHandshake, Dial::Failure::kOther);
    BackOff(Delays::Reach::kNetwork);
    return ExplainHandshake({});
  }
  if (was_good) return delays_.StartOver();
  next_attempt_at_ = attempt_began_ + delays_.Next();
  // When gRPC tries to reconnect, it asks redial for a socket. That normally shows that a call is
  // waiting, so the backoff delay may then be skipped. But a load-balancing policy reconnects even
  // when there is no call to send, so there the delay is kept.
  wait_.grpc_may_skip_delay = !context_.plan.is_load_balanced;
  if (!was_useful && next_attempt_at_ > now_) failures_.RecordLoss(peer, now_);
}

// Call this when the connection is lost or stops serving. Starts the wait for a new connection,
// which `outage_timeout` limits. If the `reconnect` option is off, stops the supervisor permanently
// instead. In that case the caller must already have set `report_.failure`.
void Supervisor::BeginOutage() {
  report_.ready = false;
  report_.warning.clear();
  BeginWait(settings_.outage_timeout, 0);
  if (settings_.reconnect) return;
  Diagnosis failure = *report_.failure;
  if (!session_) failure.cause = Cause::kClosedByPeer;
  failure.hint = absl::StrCat("The connection to ", context_.plan.target.text,
                              session_ ? " stopped serving" : " ended", ", and ",
                              context_.plan.vocabulary.reconnect(),
                              " is off. Start the job again, or turn that "
                              "on if the server can resume.");
  report_.failure = std::make_shared<const Diagnosis>(std::move(failure));
  session_.reset();
  wait_ = {};
  Stop(StopReason::kLost);
}

}  // namespace redial::internal
