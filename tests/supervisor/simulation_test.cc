// Random histories of the real supervisor in a fake world, checked against the promises. To replay
// one step by step, set REDIAL_SEED to the seed that a failure names.
#include <cstdlib>

#include <absl/strings/str_cat.h>

#include "supervisor/fake_world.h"
#include "support/testing.h"

namespace redial::test {
namespace {

using internal::Admission;
using internal::Patience;
using internal::Report;
using Server = FakeWorld::Server;

constexpr int kHistories = 4000;
// A few round trips, and the head starts of the other addresses.
constexpr absl::Duration kSlack = Milliseconds(600);

// Planted between the supervisor and its world, each as if the supervisor had that bug.
enum class Fault {
  kNone,
  kKeepsAVanishedName,
  kSkipsTheBackoff,
  kOversleeps,
  kFailsCallsEarly,
  kWakesOnlyOnce
};

// Watches one history, and keeps the first broken promise.
class Referee : public FakeWorld {
 public:
  Referee(const Setup& setup, Fault fault) : FakeWorld(setup), fault_(fault) {}

  void Require(bool holds, const char* promise) {
    if (!holds && verdict.empty())
      verdict = absl::StrCat(promise, ", at ", absl::FormatDuration(Now()));
  }

  // The first call of an outage gets an attempt at once, and the backoff starts afresh. Any call
  // can make do with a server that is not healthy.
  void NoteCall() {
    if (peer() && report().admission == Admission::kOpen) return;
    may_hurry_ = may_hurry_ || settings().health_service;
    if (!std::exchange(outage_has_had_call_, true)) call_is_owed_attempt_ = true;
  }

  std::string verdict;

 private:
  const internal::Settings& settings() const { return setup().settings; }

  void OnAnswer(internal::Lookup& lookup) override {
    using Kind = internal::Lookup::Kind;
    const bool tells = lookup.kind == Kind::kFound || lookup.kind == Kind::kNotFound;
    if (tells && lookup.asked_at >= latest_answer_.asked_at) latest_answer_ = lookup;
    may_hurry_ = may_hurry_ || (!settings().backoff && lookup.kind == Kind::kFound);
    if (fault_ == Fault::kKeepsAVanishedName && lookup.kind == Kind::kNotFound)
      lookup.kind = Kind::kFailed;
  }

  void OnRegistered() override { registered_ = true; }

  void OnOffer(const Address& address) override {
    const bool was_aged_out = address == previous_peer_ && !LatestEnding().broke;
    Require(setup().localhost ? address.is_loopback()
                              : Contains(latest_answer_.addresses, address) || was_aged_out,
            "1: dialled an address that is not in the latest answer");
    Require(!peer(), "1: dialled while connected");
    const int fallback = 1;  // of localhost's two addresses
    Require(
        !setup().localhost || address != AddressOf(fallback) || listener(fallback) != other_job_,
        "2: dialled another job");
    Require(settings().reconnect || report().connections == 0,
            "reconnect is off, and it dialled again");
    previous_peer_.reset();
    woken_ = false;
    NoteSilence();
    offered_at_ = Now();
  }

  void Wake(bool skip_backoff) override {
    if (fault_ != Fault::kWakesOnlyOnce || !std::exchange(woken_, true))
      FakeWorld::Wake(skip_backoff);
  }

  void Publish(const Report& given, Time wake_at) override {
    Report next = given;
    if (fault_ == Fault::kFailsCallsEarly && next.attempts > 5 && !next.ready)
      next.cutoffs.budget = internal::Cutoffs::kEveryCall;
    if (fault_ == Fault::kSkipsTheBackoff && next.failure)
      next.total_attempts = report().total_attempts + 1;
    if (std::getenv("REDIAL_SEED")) {
      std::cout << Now() << ": attempt " << next.total_attempts << ", admission "
                << static_cast<int>(next.admission) << ", "
                << (next.failure ? next.failure->hint : "") << "\n";
    }
    const bool connected = peer().has_value();
    if (connected) previous_peer_ = next.peer;
    // Once the loss has been heard of, this is left as it stands.
    if (connected && next.peer) other_job_ = peer() == 0 ? listener(1) : kNoListener;
    if (std::exchange(was_connected_, connected) || connected) failures_ = -1;
    if (!connected) registered_ = false;
    if (next.admission == Admission::kOpen) outage_has_had_call_ = false;
    if (std::exchange(call_is_owed_attempt_, false)) failures_ = std::min(failures_, 0);
    NoteSilence();
    if (next.total_attempts > report().total_attempts) CheckAttempt();
    if (next.stopped && !report().stopped) CheckStop(next);
    CheckAdmission(next);
    Require(!HasNewAnswer() || next.stopped == StopReason::kLost,
            "a connection that answered a call was not counted");
    FakeWorld::Publish(next, fault_ == Fault::kOversleeps ? wake_at + Milliseconds(400) : wake_at);
    CheckCalls();
    Require(broken_invariant == nullptr, broken_invariant);
    if (next.stopped == StopReason::kLost) Require(!has_work(), "6: work goes on after the end");
  }

  // It is given more time at once.
  void NoteSilence() {
    may_hurry_ = may_hurry_ || Now() - offered_at_ >= settings().attempt_timeout;
  }

  bool WasSuspendedSince(Time time) const { return suspended_until() > time; }

  void CheckAttempt() {
    const bool hurried = std::exchange(may_hurry_, false);
    if (offered_at_ < Now()) offered_at_ = internal::kNever;
    if (failures_ > 0 && WasSuspendedSince(attempts.back())) return;  // that one is made again
    if (failures_++ <= 0 || hurried) return;
    const Backoff backoff =
        settings().backoff.value_or(setup().localhost ? Backoff::Local() : Backoff::Remote());
    const absl::Duration least =
        internal::Delay(backoff, settings().backoff ? failures_ - 2 : 0, /*uniform=*/1);
    const bool polls_at_once =
        setup().localhost && !settings().backoff;  // when a dying server's port closes
    Require(polls_at_once || Now() - attempts.back() >= least - absl::Microseconds(1),
            "5: an attempt came sooner than the backoff allows");
  }

  void CheckStop(const Report& next) {
    const absl::Duration budget =
        next.times_ready > 0 ? settings().outage_timeout : settings().timeout;
    const Time deadline =
        next.began + (budget == absl::ZeroDuration() ? settings().attempt_timeout : budget);
    const Time resumed = suspended_until() + Supervisor::kLastAttemptAfterSuspension;
    Require(next.failure && !next.failure->hint.empty(), "7: a wait ended without a diagnosis");
    Require(budget == absl::ZeroDuration() || Now() <= std::max(deadline, resumed),
            "6: a wait outlasted its limit");
    if (next.stopped == StopReason::kTimeout)
      Require(Now() >= deadline, "7: a wait ended before its limit");
    if (next.stopped == StopReason::kIncurable) {
      Require(next.times_ready == 0 && next.failure->cause == Cause::kTlsNameMismatch,
              "10: a wait ended early for a curable fault");
    }
  }

  void CheckAdmission(const Report& next) {
    if (next.admission == Admission::kOpen) {
      Require(peer() && next.connections > 0,
              "7: calls were let through with no connection counted");
      Require(!setup().has_on_connect || registered_,
              "calls were let through before on_connect succeeded");
    } else {
      Require(next.stopped || next.cutoffs.budget == 0, "7: a call ended while the wait lasted");
    }
  }

  // Of the calls that are still waiting, once they have been told of the latest report.
  void CheckCalls() {
    const absl::Duration longest_attempt =
        internal::kSlowHandshakeFactor * settings().attempt_timeout + Seconds(1) + kSlack;
    for (const Call& call : calls) {
      if (call.ended != internal::kNever || WasSuspendedSince(call.began)) continue;
      const bool began_in_wait = report().stopped && call.began < *report().ended;
      Require(call.patience != Patience::kBudget || !began_in_wait, "7: a call outlasted the wait");
      const bool has_one_attempt = call.patience == Patience::kOneAttempt ||
                                   (call.patience == Patience::kBudget && report().stopped);
      Require(!has_one_attempt || Now() - call.began <= longest_attempt,
              "6: a call that does not wait outlasted an attempt");
    }
  }

  const Fault fault_;
  internal::Lookup latest_answer_;
  std::optional<Address> previous_peer_;  // until the next offer
  Time offered_at_ = internal::kNever;
  // What listened on the fallback address while there was a connection to the target's own.
  static constexpr uint32_t kNoListener = ~uint32_t{0};
  uint32_t other_job_ = kNoListener;
  int failures_ = 0;  // attempts since the last connection
  bool may_hurry_ = false;
  bool outage_has_had_call_ = false;
  bool call_is_owed_attempt_ = false;
  bool woken_ = false;
  bool was_connected_ = false;
  bool registered_ = false;
};

class History {
 public:
  History(uint64_t seed, Fault fault) : random_(seed), world_(DrawSetup(seed), fault) {}

  // Empty if every promise was kept.
  std::string Run() {
    const Time healed_at = Seconds(Between(0, 40));
    Disturb();
    for (int change = Pick(25); change > 0; --change)
      world_.At(healed_at * Between(0, 1), [this] { Disturb(); });
    if (OneIn(4)) world_.At(healed_at * Between(0, 1), [this] { world_.Close(); });
    world_.RunUntil(healed_at);
    world_.RunUntil(healed_at + kLongestSuspension * static_cast<int>(suspended_));
    const absl::Duration allowed = Heal();
    world_.RunUntil(world_.Now() + allowed);
    world_.Require(
        world_.report().ready || world_.report().stopped == StopReason::kLost || world_.closed(),
        "10: the server is back, and it has not connected");
    world_.Close();
    world_.Require(!world_.has_work(), "6: work goes on after Close");
    world_.RunUntil(world_.Now() + absl::Minutes(1));
    return world_.verdict;
  }

 private:
  static constexpr absl::Duration kLongestSuspension = Seconds(20);

  int Pick(int count) { return static_cast<int>(random_() % count); }
  bool OneIn(int count) { return Pick(count) == 0; }
  double Between(double low, double high) {
    return std::uniform_real_distribution(low, high)(random_);
  }
  absl::Duration DrawBudget() {
    return OneIn(3)   ? absl::InfiniteDuration()
           : OneIn(8) ? absl::ZeroDuration()
                      : Seconds(Between(0.05, 20));
  }

  FakeWorld::Setup DrawSetup(uint64_t seed) {
    FakeWorld::Setup setup;
    internal::Settings& settings = setup.settings;
    setup.seed = seed;
    setup.localhost = OneIn(4);
    if (OneIn(3)) settings.health_service = "";
    if (OneIn(2))
      settings.backoff = {Milliseconds(Between(50, 500)), Between(1, 3), Seconds(Between(0.5, 15)),
                          Between(0, 0.9)};
    settings.timeout = DrawBudget();
    settings.outage_timeout = DrawBudget();
    settings.attempt_timeout = Seconds(Between(1, 5));
    settings.max_attempts = OneIn(5) ? Pick(6) : 0;
    settings.calls_wait = !OneIn(6);
    settings.follow_health = settings.health_service && OneIn(2);
    setup.has_on_connect = OneIn(4);
    settings.reconnect = !OneIn(10);
    gentle_ = OneIn(3);
    return setup;
  }

  // In a gentle history nothing is ever silent, so the backoff alone explains the lag.
  void Disturb() {
    const int what = Pick(14);
    if (what < 5) {
      constexpr std::array kGentle = {Server::kDown, Server::kUp, Server::kHangsUp, Server::kFlaps,
                                      Server::kBadCertificate};
      world_.SetServer(Pick(FakeWorld::kServers),
                       gentle_ ? kGentle[Pick(kGentle.size())] : static_cast<Server>(Pick(8)));
    } else if (what < 7) {
      world_.zone = {0, 1, 2};
      std::shuffle(world_.zone.begin(), world_.zone.end(), random_);
      world_.zone.resize(Pick(4));
    } else if (what == 7) {
      world_.dns = gentle_ ? (OneIn(2) ? FakeWorld::Dns::kFails : FakeWorld::Dns::kAnswers)
                           : static_cast<FakeWorld::Dns>(Pick(4));
    } else if (what == 8) {
      world_.SetServing(OneIn(2));
      world_.on_connect_works = OneIn(2);
    } else if (what == 9 && !gentle_ && !std::exchange(suspended_, true)) {
      world_.Suspend(kLongestSuspension * Between(0, 1));
    } else if (what == 10) {
      world_.AgeOut();
    } else if (what == 11) {
      world_.SetWaiting(OneIn(2));
    } else {
      world_.NoteCall();
      world_.BeginCall(OneIn(2) ? std::nullopt : std::optional(static_cast<Patience>(Pick(3))));
    }
  }

  // Brings one server back, and gives the time within which a connection must follow.
  absl::Duration Heal() {
    const internal::Settings& settings = world_.setup().settings;
    const int chosen = Pick(world_.setup().localhost ? 2 : FakeWorld::kServers);
    const bool slow = !gentle_ && OneIn(4);
    for (int index = 0; index < FakeWorld::kServers; ++index) {
      // A slow link is told from a frozen server only by waiting, so those two are not mixed.
      const Server other = world_.server(index);
      if (index != chosen &&
          (other == Server::kFlaps || other == Server::kSlow || (slow && other == Server::kFrozen)))
        world_.SetServer(index, Server::kDown);
    }
    world_.SetServer(chosen, slow ? Server::kSlow : Server::kUp);
    if (std::count(world_.zone.begin(), world_.zone.end(), chosen) == 0)
      world_.zone.push_back(chosen);
    world_.dns = FakeWorld::Dns::kAnswers;
    world_.SetServing(true);
    world_.on_connect_works = true;
    const absl::Duration delay = settings.backoff.value_or(Backoff::Remote()).max;
    if (gentle_) return delay + kSlack;
    // A dial that is under way, and then the dials that it takes to outgrow or rule out silence.
    return 3 * delay + (slow ? 24 : 20) * settings.attempt_timeout;
  }

  std::mt19937_64 random_;
  bool gentle_ = false;
  bool suspended_ = false;
  Referee world_;
};

TEST(Simulation, EveryHistoryKeepsThePromises) {
  const char* replay = std::getenv("REDIAL_SEED");
  const uint64_t first = replay != nullptr ? std::stoull(replay) : 1;
  for (uint64_t seed = first; seed < first + (replay != nullptr ? 1 : kHistories); ++seed) {
    const std::string verdict = History(seed, Fault::kNone).Run();
    if (!verdict.empty()) ADD_FAILURE() << "REDIAL_SEED=" << seed << " breaks promise " << verdict;
  }
}

TEST(Simulation, FindsPlantedFaults) {
  for (const auto& [fault, promise] :
       {std::pair(Fault::kKeepsAVanishedName, "1: "), std::pair(Fault::kSkipsTheBackoff, "5: "),
        std::pair(Fault::kOversleeps, "6: "), std::pair(Fault::kFailsCallsEarly, "7: "),
        std::pair(Fault::kWakesOnlyOnce, "10: ")}) {
    uint64_t seed = 1;
    while (seed <= kHistories && History(seed, fault).Run().rfind(promise, 0) != 0) ++seed;
    EXPECT_LE(seed, kHistories) << "fault " << static_cast<int>(fault);
    EXPECT_EQ(History(seed, fault).Run(), History(seed, fault).Run());
  }
}

}  // namespace
}  // namespace redial::test
