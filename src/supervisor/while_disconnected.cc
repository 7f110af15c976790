// The part of Supervisor that starts connection attempts, and handles their failures.
#include <algorithm>

#include "supervisor/supervisor.h"

namespace redial::internal {
namespace {

// After a handshake times out, the next handshake is given a longer timeout. The timeout reaches
// its maximum after this many timeouts in a row. Until then, each new attempt starts with no
// backoff delay.
constexpr int kSilentHandshakesToFullTime = 3;

// After a handshake has failed, calls that are about to be failed wait up to this long, so that a
// diagnostic probe can find the cause to put in their status.
constexpr absl::Duration kKeepCallsForCause = absl::Seconds(1);

}  // namespace

// Handles calls that have just begun to wait for a connection. As on an ordinary gRPC channel, the
// first call of an outage triggers a connection attempt. NoteNewCalls() decides whether a later
// call does too. For a call that triggers an attempt, this skips the backoff delay, and limits how
// long the call waits for the server to answer.
void Supervisor::FollowDemand() {
  if (ChooseAdmission() != Admission::kWaiting || !calls_.NoteNewCalls()) return;
  owed_ = {};
  owed_.silence_ends_at = now_ + context_.plan.silence_limit;
  if (now_ < logins_.next_allowed_at) {
    // A proxy has rejected the password, and logins are spaced out so as not to lock the account.
    // It is too soon for another login, so start no attempt. Setting this deadline to now makes
    // ConcludeForCalls() fail the calls with the previous attempt's error.
    owed_.cause_due_at = now_;
    return;
  }
  if (calls_.is_first()) delays_.StartOver();
  if (IsBackingOff()) next_attempt_at_ = now_;
}

// Cuts the backoff delay short if something has happened that makes an attempt worthwhile now.
void Supervisor::HurryForNews() {
  if (!IsBackingOff() || session_ || now_ >= next_attempt_at_) return;
  // `demand_` describes the calls that redial knows to be waiting. It misses a call that began just
  // as the connection ended, which gRPC has queued by itself. The only sign of such a call is that
  // gRPC tries to reconnect, and so asks redial for a socket.
  const bool grpc_skips_delay = wait_.grpc_may_skip_delay && context_.world.GrpcHasAsked();
  // The last attempt failed at the DNS look-up, but addresses have arrived since, from a late
  // answer or from another connection's look-up of the same name.
  const bool name_is_back = failures_.failed_step() == Attempt::Step::kLookUp &&
                            !settings_.backoff && !book_.addresses().empty();
  if (grpc_skips_delay || name_is_back || (is_polling_slowly_ && IsAwaited()) ||
      (unhealthy_address_ && CallsWouldTakeAnyServer()))
    next_attempt_at_ = now_;
}

// Whether anything in the program is waiting for this connection.
bool Supervisor::IsAwaited() {
  return demand_.has_calls || demand_.has_watchers || context_.plan.driver.has_on_connect ||
         context_.world.HasWaits();
}

// Starts an attempt as soon as a local server begins to listen.
//
// A loopback port that refuses connections is retried slowly while nothing seems to be waiting. But
// a thread may be blocked in grpc::Channel::WaitForConnected(). redial sees such a wait begin,
// because gRPC tries to connect (GrpcHasAsked()), but never sees it end. Fast retries might thus go
// on for ever, so this polls the kernel's list of listening sockets instead.
void Supervisor::LookForListener() {
  if (!is_polling_slowly_ || !context_.world.GrpcHasAsked()) {
    look_for_listener_at_ = kNever;
    return;
  }
  if (look_for_listener_at_ != kNever && now_ < look_for_listener_at_) return;
  // Only a new listener triggers an attempt. One that was already there when the last attempt was
  // refused must be behind a firewall.
  book_.LiftBars();
  const std::vector<Address>& addresses = book_.addresses();
  const bool has_listener =
      std::any_of(addresses.begin(), addresses.end(),
                  [&](const Address& one) { return !context_.world.LocalListeners(one).empty(); });
  if (has_listener && !had_listener_at_last_look_) next_attempt_at_ = now_;
  had_listener_at_last_look_ = has_listener;
  look_for_listener_at_ =
      now_ + delays_.Next(Delays::Reach::kRefusedLocally, context_.world.CountLocalPollers(true));
}

// Some calls wait for only one connection attempt. This tells `calls_` that the attempt has failed,
// which fails those calls. It does so in any of three cases:
//   - the attempt has failed, and the cause is known;
//   - the attempt has failed, and the time for finding the cause has run out;
//   - the attempt has had no answer by `owed_.silence_ends_at`.
void Supervisor::ConcludeForCalls() {
  // Wait for any running probe, which is a separate diagnostic connection that looks for the cause.
  // Also wait if the cause is unknown and gRPC opens its own sockets. redial cannot then watch the
  // attempt, and may only have presumed that it failed, so a later probe must confirm that.
  const bool awaits_cause = failures_.prober().running() || (!context_.plan.supplies_sockets &&
                                                             failures_.HasCause(Cause::kUnknown));
  const bool has_failed =
      owed_.cause_due_at != kNever && (!awaits_cause || now_ >= owed_.cause_due_at);
  if (!has_failed && now_ < owed_.silence_ends_at) return;
  owed_ = {};
  if (ChooseAdmission() == Admission::kOpen) return;
  // The channel has connected, and its health check or on_connect callback is still running, so let
  // the calls go on waiting.
  if (!has_failed && session_) return;
  if (calls_.is_owed() && (!has_failed || awaits_cause || !report_.failure)) ConcludeFailure();
  calls_.NoteFailure(has_failed && AttemptsAreFree());
  FollowDemand();
}

// Whether there are calls waiting that would accept an unhealthy server. Calls ignore the health
// check unless follow_health or on_connect is set.
bool Supervisor::CallsWouldTakeAnyServer() {
  return !context_.plan.calls_need_ready() && (demand_.has_calls || context_.world.GrpcHasAsked());
}

// Returns true if attempts may be made as often as calls need them. Two things must hold. First, a
// port on this machine is refusing the attempts, so they put no load on any server. Second, the
// user has not set a backoff.
bool Supervisor::AttemptsAreFree() const {
  return failures_.IsRefusedLocally() && !settings_.backoff;
}

void Supervisor::CountAttempt() {
  ++report_.attempts;
  ++report_.total_attempts;
  attempt_began_ = now_;
  wait_.grpc_may_skip_delay = false;
  is_polling_slowly_ = false;
  if (OutOfAttempts() && !wait_.suspended && now_ + settings_.attempt_timeout < wait_.deadline) {
    wait_.deadline = now_ + settings_.attempt_timeout;
    wait_.reason_at_deadline = StopReason::kAttemptLimit;
  }
}

void Supervisor::BeginAttempt() {
  CountAttempt();
  if (session_) {
    session_->Begin(now_);
    failures_.ExpectSilence(now_);
    return FollowSession();
  }
  StartAttempt();
}

void Supervisor::StartAttempt(std::optional<Address> chosen) {
  book_.LiftBars();
  Attempt::Orders orders;
  orders.yields_to_probe = !chosen && !calls_.is_owed() && failures_.ProbesTakeAttemptsPlace() &&
                           failures_.prober().IsDue(now_, report_.total_attempts);
  orders.is_first = report_.total_attempts == 1 && !chosen;
  orders.only_address = std::move(chosen);
  orders.follows_refusal =
      failures_.failed_step() == Attempt::Step::kConnect || failures_.IsRefusedLocally();
  unhealthy_address_.reset();
  failures_.ExpectSilence(now_);
  attempt_.emplace(context_, book_, history_, std::move(orders), delays_.Longest(), wait_.deadline,
                   now_);
  history_.previous_server.reset();
  FollowAttempt();
}

void Supervisor::FollowAttempt() {
  if (!attempt_) return;
  if (calls_.is_owed()) attempt_->AllowRedials();
  if (failures_.HasCause(Cause::kMisconfigured)) attempt_->ExpectGrpcToFail();
  if (calls_.is_decisive() && owed_.silence_ends_at != kNever)
    attempt_->AllowSilenceUntil(owed_.silence_ends_at);
  std::optional<Attempt::Failure> failure = attempt_->Advance(now_);
  if (!failure) return;
  const absl::Duration took = now_ - attempt_->step_began();
  attempt_.reset();
  if (failure->yielded) {
    failures_.StartProbe(/*is_attempt=*/true, now_);
    return BackOff(Delays::Reach::kNetwork);
  }
  if (failure->unhealthy && CallsWouldTakeAnyServer()) return StartAttempt(failure->unhealthy);

  const bool silent = failure->how == Dial::Failure::kSilent;
  history_.silent_handshakes = silent ? history_.silent_handshakes + 1 : 0;
  std::vector<Address>& tried_last = history_.silent_addresses;
  const auto is_dropped = [&](const Address& address) {
    return !silent || address == failure->address || !Contains(book_.addresses(), address);
  };
  tried_last.erase(std::remove_if(tried_last.begin(), tried_last.end(), is_dropped),
                   tried_last.end());
  if (silent && failure->address) tried_last.push_back(*failure->address);

  failures_.NoteFailedStep(failure->step, failure->how);
  unhealthy_address_ = failure->unhealthy;
  if (failure->step != Attempt::Step::kHandshake || silent) failures_.NoteTimeToFail(took);
  if (failure->step == Attempt::Step::kHandshake) {
    BackOff(Delays::Reach::kNetwork);
    if (silent && history_.silent_handshakes <= kSilentHandshakesToFullTime)
      next_attempt_at_ = now_;
    if (silent) KeepCallsThroughSilence();
    return ExplainHandshake(failure->seen);
  }
  const bool was_unanswered = failure->seen.has_silence();
  SpaceOutLogins(failure->seen);
  failures_.RecordAttempt(std::move(failure->seen), now_);
  BackOff(failure->step == Attempt::Step::kLookUp ? Delays::Reach::kNoAddress
          : failures_.IsRefusedLocally()          ? Delays::Reach::kRefusedLocally
                                                  : Delays::Reach::kNetwork);
  if (was_unanswered) KeepCallsThroughSilence();
  LogFailure();
}

// An Attempt sees only that gRPC's handshake failed, and not why. So this starts a diagnostic probe
// to find the cause, if one is due.
void Supervisor::ExplainHandshake(const Observation& seen) {
  const Prober& prober = failures_.prober();
  if (!OutOfAttempts() && failures_.ProbesTakeAttemptsPlace()) {
    if (!prober.has_started()) failures_.Record(seen, now_);
  } else if (OutOfAttempts() || prober.IsDue(now_, report_.total_attempts)) {
    failures_.StartProbe(/*is_attempt=*/false, now_);
  }
  if (!prober.running() && report_.failure && !failures_.HasCause(Cause::kUnknown)) LogFailure();
}

void Supervisor::OnProbed(const Observation& seen) {
  const auto works = [&](const AddressObservation& one) {
    return one.grpc.kind == Verdict::Kind::kConnected &&
           (!context_.plan.health_service || one.health.passes());
  };
  const auto working = std::find_if(seen.addresses.begin(), seen.addresses.end(), works);
  const bool was_unexplained = failures_.HasCause(Cause::kUnknown);
  // Whether a failed probe should replace the recorded cause. Normally it should. But while
  // attempts are failing at TCP connect(), their error already gives the cause, and is newer than
  // the probe.
  const bool is_best_account = failures_.failed_step() != Attempt::Step::kConnect ||
                               (attempt_ && attempt_->step() == Attempt::Step::kHandshake);
  if (working != seen.addresses.end()) {
    failures_.Record(seen, now_);
    // The probe connected although the real attempt failed, so the recorded cause is normally
    // "unknown". The server may simply have started in between. So log the failure only if it is
    // the second unexplained failure in a row.
    if (was_unexplained) LogFailure();
    return OnProbeConnected(working->address);
  }
  if (is_best_account) {
    failures_.Record(seen, now_);
    failures_.NoteTimeToFail(now_ - failures_.prober().began());
    // If gRPC opens its own sockets, redial cannot see whether an attempt's handshake timed out.
    // Use the probe's handshake as the evidence instead.
    if (!context_.plan.supplies_sockets)
      history_.silent_handshakes = failures_.HasCause(Cause::kTimedOut) ? 1 : 0;
    // The failed handshake set a backoff delay, to spare the server. If the probe has since found a
    // local port closed, the server has exited. Retrying then loads neither a server nor the
    // network, so skip the delay.
    if (AttemptsAreFree()) next_attempt_at_ = now_;
  }
  if (report_.failure) LogFailure();
}

// Called when a probe (a diagnostic connection) has reached the server at `address`. Normally
// redial still waits for the next scheduled attempt. In three cases, this starts an attempt at
// once:
//   - The probe ran instead of a scheduled attempt.
//   - Calls are about to be failed because their attempt has failed. The server may be healthy: if
//     it keeps connections only briefly, one can come and go unseen and look like a failure.
//   - No attempt is left before redial gives up. This extra attempt is allowed only once while
//     waiting for the first connection, and once in each outage.
void Supervisor::OnProbeConnected(std::optional<Address> address) {
  if (!context_.plan.supplies_sockets) history_.silent_handshakes = 0;
  if (!context_.plan.route.can_connect()) address.reset();
  if (attempt_ || session_ || (address && !Contains(book_.addresses(), *address))) return;
  const bool no_attempt_left = OutOfAttempts() || next_attempt_at_ >= wait_.deadline;
  const bool calls_would_fail = calls_.is_decisive() && owed_.cause_due_at != kNever;
  if (calls_would_fail) owed_.cause_due_at = kNever;
  if (failures_.latest_probe_is_attempt() || calls_would_fail ||
      (no_attempt_left && !std::exchange(wait_.has_made_extra_attempt, true)))
    StartAttempt(std::move(address));
}

// Called when an attempt has timed out. An ordinary gRPC channel has a longer connect timeout, so
// it would not fail its calls yet. To match that, this cancels the deadline that BackOff() has just
// set for failing them (`cause_due_at`). The calls wait instead until `silence_ends_at`, when the
// ordinary channel would time out. If that time is not set, waiting calls get no such extension.
void Supervisor::KeepCallsThroughSilence() {
  owed_.cause_due_at = owed_.silence_ends_at == kNever ? now_ : kNever;
}

// If a proxy has rejected the password, delays the next attempt. The delay follows gRPC's standard
// backoff, and is the longest that its random jitter allows. The password is thus tried no more
// often than gRPC would try it.
void Supervisor::SpaceOutLogins(const Observation& seen) {
  const auto refuses = [](const AddressObservation& one) { return one.tunnel.refuses_login(); };
  if (std::none_of(seen.addresses.begin(), seen.addresses.end(), refuses)) return;
  const Backoff grpcs = Backoff::GrpcSpec();
  logins_.next_allowed_at = now_ + (1 + grpcs.jitter) * Delay(grpcs, logins_.count++, 0);
}

void Supervisor::BackOff(Delays::Reach reach) {
  owed_.cause_due_at = std::min(owed_.cause_due_at, now_ + kKeepCallsForCause);
  failures_.CountFailedAttempt();
  CountOutage();
  failures_.StopExpectingSilence();
  is_polling_slowly_ =
      reach == Delays::Reach::kRefusedLocally && !settings_.backoff && !IsAwaited();
  if (is_polling_slowly_) reach = Delays::Reach::kNetwork;
  const int pollers = context_.world.CountLocalPollers(reach == Delays::Reach::kRefusedLocally);
  next_attempt_at_ =
      std::max(attempt_began_ + delays_.Next(reach, pollers), logins_.next_allowed_at);
  if (wait_.suspended && !report_.stopped && report_.attempts + 1 == wait_.max_attempts)
    next_attempt_at_ = std::min(next_attempt_at_, now_);
}

}  // namespace redial::internal
