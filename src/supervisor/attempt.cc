#include "supervisor/attempt.h"

#include <algorithm>
#include <cmath>

#include "diagnosis/explain.h"

namespace redial::internal {
namespace {

// If a look-up has no answer after this long, the addresses from the previous answer are used.
constexpr absl::Duration kLookupPatience = absl::Seconds(1);
// When a server closes a connection cleanly (for example, at its maximum connection age), the next
// attempt starts a new DNS look-up. If the look-up finds addresses within this time, they are used.
// Otherwise the same server is dialled again.
constexpr absl::Duration kPromptAnswer = absl::Milliseconds(100);
constexpr absl::Duration kLookUpAgainNoSoonerThan = absl::Seconds(1);
// How long a handshake with localhost may go unanswered before the other loopback addresses are
// tried. An unrelated server may be listening on one of those addresses. The delay is long so that
// redial does not switch to the wrong server just because the right one is slow.
constexpr absl::Duration kLoopbackHeadStart = absl::Seconds(1);
constexpr double kHandshakeTimeGrowth = 1.6;
// A server with a maximum connection age of milliseconds can close a connection before redial sees
// the channel become READY. On a busy machine, that can happen several times in a row. So if a call
// is waiting, an attempt reconnects at once, up to this many times. One more such close counts as a
// failed handshake.
constexpr int kMostRedials = 5;

}  // namespace

Attempt::Attempt(const Context& context, AddressBook& book, History history, Orders orders,
                 absl::Duration repeat_after, Time wait_deadline, Time now)
    : context_(context),
      book_(book),
      history_(std::move(history)),
      orders_(std::move(orders)),
      repeat_after_(repeat_after),
      began_(now),
      step_began_(now),
      answer_(book.addresses()) {
  const absl::Duration limit = plan_.settings.attempt_timeout;
  lookup_deadline_ =
      now +
      (answer_.empty() ? limit : std::min({kLookupPatience, limit / 2, (wait_deadline - now) / 2}));
  // Before gRPC connects, redial normally tests which address accepts connections (the "race"). A
  // TCP port can be tested without the server's accept() seeing it, but a unix socket cannot. So
  // test a unix socket only if the last attempt found nothing listening, when there is probably no
  // server to disturb.
  const bool races = plan_.route.can_connect() &&
                     (plan_.target.kind != Target::Kind::kUnix || orders_.follows_refusal);
  if (!plan_.route.has_name()) history_.previous_server.reset();
  if (orders_.yields_to_probe && !plan_.route.has_name()) {
    failure_.emplace(Failure{}).yielded = true;
  } else if (!races) {
    StartDial(answer_.size() == 1 ? std::optional(answer_[0]) : std::nullopt, nullptr, now);
  } else if (orders_.only_address) {
    StartRace({*orders_.only_address}, Race::Proof::kNone, now);
  } else if (plan_.route.has_name()) {
    book_.LookUp();
  } else {
    RaceUntried(now);
  }
}

std::optional<Attempt::Failure> Attempt::Advance(Time now) {
  if (failure_) return std::move(failure_);
  if (step() == Step::kLookUp) {
    if (answer_.empty()) lookup_deadline_ = std::max(lookup_deadline_, silence_allowed_until_);
    ChooseAddresses(now);
  } else if (plan_.route.has_name()) {
    FollowName(now);
  }
  do {
    if (race_ && !failure_) FollowRace(now);
    if (dial_ && !failure_) FollowDial(now);
  } while (!failure_ && race_ && race_->wake_at() <= now);
  return std::move(failure_);
}

Time Attempt::wake_at() const {
  if (step() == Step::kLookUp)
    return std::min(lookup_deadline_, history_.previous_server ? began_ + kPromptAnswer : kNever);
  return std::min({look_up_again_at_, race_ ? race_->wake_at() : look_elsewhere_at_,
                   dial_ ? dial_->wake_at() : kNever});
}

void Attempt::Succeed() {
  if (dial_) dial_->Succeed();
}

void Attempt::ChooseAddresses(Time now) {
  const std::optional<Lookup>& answer = book_.answer();
  if (!answer && now < wake_at()) return;
  const bool found = answer && answer->kind == Lookup::Kind::kFound;
  if (found || (history_.previous_server && context_.world.LatestEnding().broke))
    history_.previous_server.reset();
  if (!answer && !history_.previous_server && now < lookup_deadline_) return;
  if (!TakeAnswer() && orders_.yields_to_probe)
    return void(failure_.emplace(Failure{}).yielded = true);
  look_up_again_at_ = now + std::max(kLookUpAgainNoSoonerThan, repeat_after_);
  // The previous server closed its connection cleanly, so it is probably healthy. Dial it again, so
  // that a slow or failed look-up does not fail a call.
  if (history_.previous_server)
    return StartRace({*history_.previous_server}, Race::Proof::kNone, now);
  RaceUntried(now);
}

void Attempt::FollowName(Time now) {
  if (now >= look_up_again_at_) {
    look_up_again_at_ = now + std::max(kLookUpAgainNoSoonerThan, repeat_after_);
    book_.LookUp();
  }
  if (!TakeAnswer()) return;
  if (dial_) {
    race_.reset();
    look_elsewhere_at_ = std::max(now, step_began_ + kHeadStart);
  } else if (!history_.previous_server || !answer_.empty()) {
    history_.previous_server.reset();
    RaceUntried(now);
  }
}

bool Attempt::TakeAnswer() {
  const std::vector<Address>& latest = book_.addresses();
  if (latest == answer_) return false;
  const std::vector<Address> before = std::exchange(answer_, latest);
  return !std::is_permutation(latest.begin(), latest.end(), before.begin(), before.end());
}

std::vector<Address> Attempt::OthersUntried() const {
  std::vector<Address> untried;
  const auto add = [&](const Address& address) {
    const auto is_this = [&](const AddressObservation& seen) { return seen.address == address; };
    if (address != dialled_ &&
        std::none_of(failed_handshakes_.begin(), failed_handshakes_.end(), is_this))
      untried.push_back(address);
  };
  for (const Address& address : answer_) {
    if (!Contains(history_.silent_addresses, address)) add(address);
  }
  for (const Address& address : history_.silent_addresses) {
    if (Contains(answer_, address)) add(address);
  }
  return untried;
}

// Starts a race: parallel connections to the addresses not tried yet, of which one is chosen for
// gRPC.
void Attempt::RaceUntried(Time now) {
  // gRPC sends calls as soon as it connects, so health must be checked before an address is chosen.
  // Skip the check after a handshake timeout: a slow server needs extra time for its handshake, and
  // the check allows only the normal time.
  const bool by_health = plan_.health_service && answer_.size() > 1 && !plan_.route.localhost &&
                         !plan_.route.proxy && history_.silent_handshakes == 0;
  std::vector<Address> untried = OthersUntried();
  if (untried.empty()) return Fail({});
  StartRace(std::move(untried), by_health ? Race::Proof::kHealth : Race::Proof::kNone, now);
}

void Attempt::StartRace(std::vector<Address> addresses, Race::Proof proof, Time now) {
  const absl::Duration limit = plan_.settings.attempt_timeout;
  if (!dial_) step_began_ = now;
  race_.emplace(context_.world,
                Race::Order{std::move(addresses), std::max(began_ + limit - now, limit / 2),
                            repeat_after_, proof, /*tests_port_only=*/!plan_.supplies_sockets,
                            /*tunnel_limit=*/kSlowHandshakeFactor * limit},
                context_.on_news, now);
}

void Attempt::FollowRace(Time now) {
  // Calls that are waiting for this attempt may allow it extra time, until
  // `silence_allowed_until_`. A race that checks health (wants_proof()) is not extended. At its
  // deadline such a race can still pick a server that is slow to finish its handshake, and the
  // calls then wait for that server.
  if (!dial_ && !race_->wants_proof()) race_->PutOffDeadline(silence_allowed_until_);
  race_->Advance(now);
  if (!race_->over()) return;
  const std::optional<Address> winner = race_->winner();
  std::unique_ptr<Socket> socket = winner ? race_->TakeSocket() : nullptr;
  std::vector<AddressObservation> raced;
  if (!winner) raced = race_->Seen();
  race_.reset();
  if (winner && (socket || !plan_.supplies_sockets))
    return StartDial(winner, std::move(socket), now);
  if (winner) {
    // The race tested the winner on a temporary gRPC channel, and so kept no socket. Connect to the
    // winner again to get a socket for gRPC. If gRPC is still waiting for a handshake with another
    // address (`dial_`), abandon that handshake.
    dial_.reset();
    dialled_.reset();
    return StartRace({*winner}, Race::Proof::kNone, now);
  }
  if (dial_) {
    look_elsewhere_at_ = now + std::max(kHeadStart, repeat_after_);
  } else if (std::exchange(history_.previous_server, std::nullopt)) {
    // Reconnecting to the previous connection's server has failed, so choose from the target's
    // current addresses instead.
    ChooseAddresses(now);
  } else {
    Fail(std::move(raced));
  }
}

void Attempt::StartDial(std::optional<Address> address, std::unique_ptr<Socket> socket, Time now) {
  // Each handshake that times out makes the next timeout longer, in case the server is just slow.
  // If `socket` is null, gRPC opens its own sockets and lengthens its own timeout, so redial's
  // timeout stays fixed.
  const double growth = socket ? std::pow(kHandshakeTimeGrowth, history_.silent_handshakes) : 1;
  const absl::Duration limit =
      plan_.settings.attempt_timeout * std::min<double>(growth, kSlowHandshakeFactor);
  dialled_ = std::move(address);
  step_began_ = now;
  look_elsewhere_at_ = !socket || answer_.size() < 2 ? kNever
                       : plan_.route.localhost       ? now + kLoopbackHeadStart
                                                     : now + kHeadStart;
  Dial::Previous previous = Dial::Previous::kOther;
  if (orders_.is_first && !has_dialled_) previous = Dial::Previous::kNone;
  if (history_.silent_handshakes > 0) previous = Dial::Previous::kTimedOut;
  has_dialled_ = true;
  dial_.emplace(context_.world, context_.driver, std::move(socket), now + limit, previous, now);
}

void Attempt::FollowDial(Time now) {
  dial_->PutOffDeadline(silence_allowed_until_);
  std::optional<Dial::Failure> how = dial_->Advance(now);
  if (!how && expects_grpc_to_fail_ && now >= step_began_ + kHeadStart &&
      !context_.world.WhoHasSpoken().grpc)
    how = Dial::Failure::kOther;
  if (!how) {
    if (race_ || now < look_elsewhere_at_) return;
    look_elsewhere_at_ = kNever;
    std::vector<Address> others = OthersUntried();
    if (others.empty() || !plan_.supplies_sockets) return;
    return StartRace(std::move(others),
                     plan_.health_service ? Race::Proof::kHealth : Race::Proof::kHandshake, now);
  }
  dial_.reset();
  race_.reset();
  if (how == Dial::Failure::kCameAndWent && dialled_ && may_redial_ && redials_ < kMostRedials) {
    ++redials_;
    return StartRace({*std::exchange(dialled_, std::nullopt)}, Race::Proof::kNone, now);
  }
  history_.previous_server.reset();
  AddressObservation& seen = failed_handshakes_.emplace_back();
  seen.address = std::exchange(dialled_, std::nullopt);
  seen.connect_error = 0;
  seen.grpc.kind = how == Dial::Failure::kSilent ? Verdict::Kind::kSilent : Verdict::Kind::kFailed;
  if (how == Dial::Failure::kWordless) NoteWordlessHangUp(plan_, seen);
  const bool goes_on =
      plan_.supplies_sockets && how != Dial::Failure::kSilent && !orders_.only_address;
  goes_on ? RaceUntried(now) : Fail({});
}

void Attempt::Fail(std::vector<AddressObservation> raced) {
  Failure& failure = failure_.emplace(Failure{});
  Observation& seen = failure.seen;
  seen.addresses = std::move(failed_handshakes_);
  std::move(raced.begin(), raced.end(), std::back_inserter(seen.addresses));
  failure.step = seen.addresses.empty() ? Step::kLookUp : Step::kConnect;
  if (plan_.route.has_name()) seen.lookup.kind = Lookup::Kind::kFound;
  if (failure.step == Step::kLookUp)
    seen.lookup = book_.answer().value_or(Lookup{Lookup::Kind::kSilent, "", {}});
  for (const AddressObservation& one : seen.addresses) {
    if (one.grpc.kind == Verdict::Kind::kConnected && !failure.unhealthy)
      failure.unhealthy = one.address;
    if (one.grpc.kind != Verdict::Kind::kFailed && one.grpc.kind != Verdict::Kind::kSilent)
      continue;
    const bool wordless = one.EitherReplyIs(Reply::Kind::kClosed);
    if (one.grpc.kind == Verdict::Kind::kSilent) {
      failure.how = Dial::Failure::kSilent;
      failure.address = one.address;
    } else if (!failure.how || failure.how == Dial::Failure::kWordless) {
      failure.how = wordless ? Dial::Failure::kWordless : Dial::Failure::kOther;
    }
  }
  if (failure.unhealthy) failure.how.reset();
  if (failure.how) failure.step = Step::kHandshake;
}

Observation Attempt::SeenSoFar() const {
  Observation seen;
  if (plan_.route.has_name())
    seen.lookup.kind = step() == Step::kLookUp ? Lookup::Kind::kSilent : Lookup::Kind::kFound;
  if (dial_) {
    AddressObservation& one = seen.addresses.emplace_back();
    one.address = dialled_;
    if (dialled_) one.connect_error = 0;
    one.grpc.kind = Verdict::Kind::kSilent;
    const World::Speakers spoken = context_.world.WhoHasSpoken();
    one.grpc.has_sent_nothing =
        (plan_.supplies_sockets || plan_.reads_config_from_dns) && !spoken.grpc;
    if (dialled_ && plan_.supplies_sockets && !spoken.peer)
      (plan_.security == Security::kPlaintext ? one.plaintext : one.tls).kind =
          Reply::Kind::kSilent;
  } else if (race_) {
    seen.addresses = race_->Seen();
    seen.local = context_.world.ReadLocalFacts(seen);
  }
  return seen;
}

}  // namespace redial::internal
