// The supervisor's attempts: look the name up, knock, and have gRPC dial the address that answers.
#include <algorithm>

#include "supervisor/supervisor.h"

namespace redial::internal {
namespace {

// gRPC's allowance grows by 1.6 with each silent dial, so it is at its fullest after this many.
constexpr int kSilentDialsToFullAllowance = 3;
// gRPC goes straight on after a silent dial. An attempt that is due this soon adopts that dial.
constexpr absl::Duration kAdoptDialWithin = absl::Milliseconds(500);
constexpr absl::Duration kLookUpAgainNoSoonerThan = absl::Seconds(1);

bool SameOutcome(const Observation& a, const Observation& b) {
  return a.local == b.local &&
         std::equal(a.addresses.begin(), a.addresses.end(), b.addresses.begin(), b.addresses.end(),
                    [](const AddressObservation& x, const AddressObservation& y) {
                      return x.address == y.address && x.connect_error == y.connect_error;
                    });
}

void MoveToFront(std::vector<Address>& addresses, const Address& first) {
  const auto found = std::find(addresses.begin(), addresses.end(), first);
  if (found != addresses.end()) std::rotate(addresses.begin(), found, found + 1);
}

}  // namespace

std::optional<bool> Supervisor::Allows(const Address& address) const {
  if (state_ == State::kLookingUp) return std::nullopt;
  const bool has_looked_up = state_ > State::kLookingUp && state_ <= State::kReady;
  return report_.peer == address || (has_looked_up && Contains(answer_.addresses(), address));
}

void Supervisor::BeginAttempt() {
  CountAttempt();
  if (IsConnected()) return CheckHealth();
  if (!to_.route.can_knock()) return Dial(std::nullopt);
  if (!to_.route.has_name()) return TryAddresses({});
  StartLookup(Enter(State::kLookingUp));
}

void Supervisor::CountAttempt() {
  ++report_.attempts;
  ++report_.total_attempts;
  attempt_began_ = now_;
  a_dial_failed_ = false;
  unhealthy_.reset();
  if (OutOfAttempts() && !wait_.suspended && now_ + settings_.attempt_timeout < wait_.deadline) {
    wait_.deadline = now_ + settings_.attempt_timeout;
    wait_.reason_at_deadline = StopReason::kAttemptLimit;
  }
}

// Abandons what the previous state awaited, and gives the number for what this one does.
RequestId Supervisor::Enter(State state) {
  state_ = state;
  step_began_ = now_;
  knock_.reset();
  step_.reset();
  look_up_again_at_ = kNever;
  if (!probe_) explain_at_ = IsWaiting() && !IsPausing() ? now_ + kHeadStart : kNever;
  return awaited_ = ++last_request_;
}

void Supervisor::StartLookup(RequestId request) {
  if (!lookups_[0].second) lookups_[0] = std::move(lookups_[1]);
  lookups_[1] = {request, world_.LookUp(request)};
}

Time Supervisor::LookupDeadline() const {
  if (answer_.addresses().empty()) return step_began_ + settings_.attempt_timeout;
  return step_began_ + std::min({kLookupPatience, settings_.attempt_timeout / 2,
                                 (wait_.deadline - step_began_) / 2});
}

void Supervisor::On(const LookedUp& result) {
  for (auto& [request, job] : lookups_) {
    if (request == result.request && result.last) job.reset();
  }
  const bool changed = answer_.Update(result.request, result.lookup);
  if (state_ == State::kLookingUp ? result.request == awaited_
                                  : state_ == State::kKnocking && changed) {
    TryAddresses(result.lookup);
  } else if (state_ == State::kKnocking && look_up_again_at_ == kNever) {
    look_up_again_at_ = now_ + std::max(kLookUpAgainNoSoonerThan, delays_.Longest());
  }
}

void Supervisor::TryAddresses(const Lookup& lookup) {
  untried_ = answer_.addresses();
  if (untried_.empty()) {
    Record({lookup, {}, {}});
    return FailAttempt(Step::kKnock);
  }
  const std::optional<Address> proven = std::exchange(proven_, std::nullopt);
  if (proven && Contains(untried_, *proven)) return Dial(proven);
  if (silent_dials_ > 0 && dialled_) MoveToFront(untried_, *dialled_);
  // A unix socket has no half-open state, so its server would see every knock.
  if (to_.target.kind == Target::Kind::kUnix && probes_.step() != Step::kKnock &&
      !IsRefusedLocally())
    return Dial(untried_[0]);
  Knock();
}

void Supervisor::Knock() {
  // A dial cannot be called back, so where there is a choice an address must first show that it
  // works. One that did last time need not, and one that is being given more time could not.
  const bool has_choice = answer_.addresses().size() > 1 && !to_.route.localhost;
  const bool verify =
      has_choice && silent_dials_ == 0 && (to_.health_service || untried_[0] != last_connected_);
  const absl::Duration left = attempt_began_ + settings_.attempt_timeout - now_;
  const RequestId request = Enter(State::kKnocking);
  knock_ = world_.Knock(request, {untried_, std::max(left, settings_.attempt_timeout / 2),
                                  delays_.Longest(), verify});
  if (to_.route.has_name() && left > absl::ZeroDuration())
    look_up_again_at_ = now_ + std::max(kLookUpAgainNoSoonerThan, delays_.Longest());
}

void Supervisor::On(const Knocked& result) {
  if (result.request != awaited_) return;
  if (result.choice) return Dial(result.choice);
  bool needs_probe = a_dial_failed_;
  for (const AddressObservation& one : result.seen.addresses) {
    needs_probe = needs_probe || one.grpc.kind == Verdict::Kind::kFailed;
    if (one.grpc.kind == Verdict::Kind::kConnected && !unhealthy_) unhealthy_ = one.address;
  }
  if (unhealthy_ && !CallsNeedReady() && (!settings_.calls_wait || world_.CallsAreHeld()))
    return Dial(unhealthy_);
  silent_dials_ = 0;
  if (needs_probe && !unhealthy_) return FailAttempt(Step::kDial);
  // Explaining costs more than knocking, and a loopback port is knocked on many times a second.
  if (unhealthy_ || !last_knock_ || !SameOutcome(*last_knock_, result.seen)) {
    Observation seen = result.seen;
    if (to_.route.has_name()) seen.lookup.kind = Lookup::Kind::kFound;
    Record(seen);
    if (!unhealthy_) last_knock_ = std::move(seen);
  }
  FailAttempt(Step::kKnock);
}

void Supervisor::Dial(const std::optional<Address>& address) {
  if (std::exchange(dialled_, address) != address) silent_dials_ = 0;
  world_.CountLocalPollers(false);
  world_.Dial(Enter(State::kDialling), address, /*patient=*/silent_dials_ > 0);
}

void Supervisor::On(const DialFailed& result) {
  if (result.request != awaited_) return;
  a_dial_failed_ = true;
  if (dialled_ == last_connected_) last_connected_.reset();
  if (result.silent) {
    // Only a probe's word moves it to another address, or a slow link would never get its time.
    ++silent_dials_;
    return FailAttempt(Step::kDial);
  }
  silent_dials_ = 0;
  const auto is_spent = [&](const Address& one) {
    return one == dialled_ || !Contains(answer_.addresses(), one);
  };
  untried_.erase(std::remove_if(untried_.begin(), untried_.end(), is_spent), untried_.end());
  if (untried_.empty()) return FailAttempt(Step::kDial);
  world_.Park();
  Knock();
}

void Supervisor::FailAttempt(Step step) {
  using Reach = Delays::Reach;
  Reach reach = state_ == State::kLookingUp ? Reach::kNoAddress : Reach::kNetwork;
  if (step == Step::kKnock && IsRefusedLocally()) reach = Reach::kRefusedLocally;
  const bool was_silent = step == Step::kDial && silent_dials_ > 0;
  if (step != Step::kDial || was_silent) failure_took_ = now_ - step_began_;
  if (step == Step::kKnock) silent_dials_ = 0;
  Enter(IsConnected() ? State::kNotReady : State::kBackingOff);
  wait_.failed = true;
  CountOutage();

  const int pollers = world_.CountLocalPollers(reach == Reach::kRefusedLocally);
  next_attempt_at_ = attempt_began_ + delays_.Next(reach, pollers);
  if ((was_silent && silent_dials_ <= kSilentDialsToFullAllowance) ||
      (wait_.suspended && !report_.stopped && report_.attempts + 1 == wait_.max_attempts))
    next_attempt_at_ = std::min(next_attempt_at_, now_);
  if (IsConnected()) return LogFailure();
  if (!was_silent || next_attempt_at_ > now_ + kAdoptDialWithin || OutOfAttempts()) {
    silent_dials_ = 0;
    world_.Park();
  }

  if (probes_.FailedAt(step, now_)) {
    probe_.reset();
    hopeless_until_ = {};
  }
  const bool has_server = step == Step::kDial || (!untried_.empty() && !unhealthy_);
  if (has_server && (OutOfAttempts() || (!probe_ && probes_.IsDue(now_, report_.total_attempts))))
    StartProbe();
  if (step == Step::kKnock ||
      (!probe_ && report_.failure && report_.failure->cause != Cause::kUnknown))
    LogFailure();
}

}  // namespace redial::internal
