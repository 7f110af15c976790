// Chosen histories of the real supervisor, on simulated time.
#include "supervisor/fake_world.h"
#include "support/testing.h"

namespace redial::test {
namespace {

using Reach = internal::Delays::Reach;
using Server = FakeWorld::Server;

FakeWorld::Setup Tripling() {
  FakeWorld::Setup setup;
  setup.settings.backoff = {Milliseconds(200), 3, Seconds(10), 0};
  return setup;
}

std::vector<int64_t> InMilliseconds(const std::vector<Time>& times) {
  std::vector<int64_t> all(times.size());
  std::transform(times.begin(), times.end(), all.begin(),
                 [](Time time) { return absl::ToInt64Milliseconds(time); });
  return all;
}

TEST(Attempts, FollowTheFormulaHoweverTheyFail) {
  for (const Server server : {Server::kDown, Server::kHangsUp, Server::kFlaps}) {
    FakeWorld world(Tripling());
    world.SetServer(0, server);
    world.RunUntil(Seconds(30));
    EXPECT_THAT(InMilliseconds(world.attempts), ElementsAre(0, 200, 800, 2600, 8000, 18000, 28000));
  }
}

// gRPC's own interop test for the backoff counts the connections to such a server.
TEST(Attempts, AreAllThatAServerWhichHangsUpSeesOfAChosenBackoff) {
  FakeWorld::Setup setup;
  setup.settings.backoff = Backoff::GrpcSpec();
  setup.settings.timeout = Seconds(30);
  FakeWorld world(setup);
  world.SetServer(0, Server::kHangsUp);
  world.RunUntil(Seconds(30));
  EXPECT_EQ(world.connects.size(), 7U);
  EXPECT_EQ(world.attempts.size(), 7U);
  EXPECT_EQ(world.report().failure->cause, Cause::kClosedByPeer);
}

TEST(Attempts, AskForAMissingNameOnceEach) {
  FakeWorld world({});
  world.zone = {};
  world.RunUntil(Seconds(60));
  EXPECT_EQ(world.look_ups, static_cast<int>(world.attempts.size()));
}

TEST(Attempts, PassASilentProgramWithinTheFirst) {
  for (const bool localhost : {true, false}) {
    FakeWorld::Setup setup;
    setup.localhost = localhost;
    FakeWorld world(setup);
    world.zone = {0, 1};
    world.SetServer(0, Server::kFrozen);
    world.SetServer(1, Server::kUp);
    world.RunUntil(Milliseconds(localhost ? 1050 : 300));
    EXPECT_EQ(world.peer(), 1);
    EXPECT_EQ(world.attempts.size(), 1U);
  }
}

TEST(Race, StartsAddressesInOrderAndNeverWithinTenMillisecondsOfASilentOne) {
  for (const auto& [limit, gap] : {std::pair(5000, 250), std::pair(400, 100), std::pair(20, 10)}) {
    FakeWorld::Setup setup = Tripling();
    setup.settings.attempt_timeout = Milliseconds(limit);
    FakeWorld world(setup);
    world.zone = {2, 0, 1};
    for (const int index : world.zone) world.SetServer(index, Server::kDropsPackets);
    world.RunUntil(Seconds(1));
    for (size_t n = 1; n < world.zone.size(); ++n) {
      EXPECT_EQ(world.connects.at(n).second, world.zone[n]);
      const absl::Duration after = world.connects[n].first - world.connects[n - 1].first;
      EXPECT_THAT(after, AllOf(testing::Ge(Milliseconds(std::max(gap - 1, 10))),
                               testing::Le(Milliseconds(gap))));
    }
  }
}

TEST(Race, ForgetsTheHealthOfAServerThatHasGone) {
  FakeWorld::Setup setup;
  setup.settings.health_service = "";
  FakeWorld world(setup);
  world.zone = {0, 1};
  world.SetServer(0, Server::kUp);
  world.SetServer(1, Server::kDropsPackets);
  world.SetServing(false);
  world.At(Seconds(1), [&] { world.SetServer(0, Server::kDown); });
  world.RunUntil(Seconds(5.01));
  EXPECT_EQ(world.report().failure->addresses.at(0).cause, Cause::kRefused);
}

TEST(Ageing, SameServerIsDialledAtOnceWhateverTheNameServerDoes) {
  using Dns = FakeWorld::Dns;
  for (const Dns dns : {Dns::kAnswers, Dns::kSlow, Dns::kFails, Dns::kSilent}) {
    FakeWorld world(Tripling());
    world.SetServer(0, Server::kUp);
    world.RunUntil(Seconds(3));
    world.dns = dns;
    world.zone = {};
    for (int round = 1; round < 10; ++round) {
      world.BeginCall();
      world.AgeOut();
      world.RunUntil(world.Now() + Milliseconds(150));
      ASSERT_EQ(world.report().connections, 1 + round);
    }
    EXPECT_EQ(world.report().outages, 0);
  }
}

TEST(Ageing, PromptAnswerIsFollowed) {
  FakeWorld world(Tripling());
  world.SetServer(0, Server::kUp);
  world.SetServer(1, Server::kUp);
  world.RunUntil(Seconds(3));
  world.zone = {1};
  world.AgeOut();
  world.RunUntil(Seconds(3.05));
  EXPECT_EQ(world.peer(), 1);
}

TEST(Ageing, IsNoExcuseAfterABreak) {
  FakeWorld world(Tripling());
  world.SetServer(0, Server::kUp);
  world.RunUntil(Seconds(3));
  world.zone = {};
  world.SetServer(0, Server::kUp);  // another job
  world.RunUntil(Seconds(30));
  EXPECT_EQ(world.connects.size(), 1U);
  EXPECT_EQ(world.report().failure->cause, Cause::kNameNotFound);
}

// A world whose channel is idle whenever redial looks.
struct AlwaysIdle : FakeWorld {
  AlwaysIdle() : FakeWorld({}) {}
  void Wake(bool /*skip_backoff*/) override { ++wakes; }
  int wakes = 0;
};

// Otherwise nothing would happen until the attempt ran out of time.
TEST(Ageing, ChannelThatDrainedUnseenIsWokenAgain) {
  AlwaysIdle world;
  struct Taken : internal::Socket {
    std::optional<int> error() const override { return 0; }
    void Offer() override {}
    Fate fate() override { return Fate::kTaken; }
    void ShutDown() override {}
  };
  internal::Dial dial(world, world, std::make_unique<Taken>(), Seconds(5),
                      internal::Dial::Previous::kOther, Time());
  dial.Advance(dial.wake_at());
  EXPECT_EQ(world.wakes, 2);
  EXPECT_LT(dial.wake_at(), Milliseconds(10));
}

TEST(Ageing, ChannelThatDrainedUnseenIsWokenAgainWhereGrpcDials) {
  AlwaysIdle world;
  internal::Dial dial(world, world, /*socket=*/nullptr, Seconds(5),
                      internal::Dial::Previous::kOther, Time());
  EXPECT_LT(dial.wake_at(), Milliseconds(100));
  EXPECT_EQ(dial.Advance(dial.wake_at()), std::nullopt);
  EXPECT_EQ(world.wakes, 2);
}

TEST(Attempts, CallThatDoesNotWaitGetsAnotherIfAProbeFindsTheServerHealthy) {
  FakeWorld::Setup setup;
  setup.settings.calls_wait = false;
  setup.settings.backoff = {absl::Hours(1), 1, absl::Hours(1), 0};
  struct HealsAtTheProbe : FakeWorld {
    using FakeWorld::FakeWorld;
    std::unique_ptr<internal::Probe> StartProbe(
        internal::ProbeOrder order, std::function<void(internal::Observation)> on_done) override {
      SetServer(0, Server::kUp);
      return FakeWorld::StartProbe(std::move(order), std::move(on_done));
    }
  } world(setup);
  world.RunUntil(Seconds(1));
  world.SetServer(0, Server::kBadCertificate);
  world.BeginCall();
  world.RunUntil(Seconds(5));
  EXPECT_TRUE(world.calls.at(0).was_sent);
}

TEST(Attempts, StartOverAfterAStableConnection) {
  FakeWorld world(Tripling());
  world.At(Seconds(1), [&] { world.SetServer(0, Server::kUp); });
  world.At(Seconds(5), [&] { world.SetServer(0, Server::kDown); });
  world.RunUntil(Seconds(6));
  EXPECT_THAT(InMilliseconds(world.attempts), ElementsAre(0, 200, 800, 2600, 5000, 5200, 5800));
}

// Each loss begins an outage, whose first call gets an attempt, as on a plain channel.
TEST(Attempts, AgainstAFlappingServerAreNoMoreThanThePlainChannelsOneForEachCall) {
  for (const bool calls_wait : {true, false}) {
    FakeWorld::Setup setup = Tripling();
    setup.settings.calls_wait = calls_wait;
    FakeWorld world(setup);
    world.SetServer(0, Server::kFlaps);
    for (int call = 1; call <= 30; ++call) world.At(Seconds(call), [&] { world.BeginCall(); });
    world.RunUntil(Seconds(30.1));
    EXPECT_THAT(world.calls, testing::Each(testing::Field(&FakeWorld::Call::was_sent, true)));
    // The backoff starts afresh each time, which adds its own attempts at 200 and 800 ms.
    EXPECT_LE(world.attempts.size(), 31U * 3);
  }
}

TEST(Attempts, CallSkipsTheDelayAfterEachConnectionThatAServerAgedOut) {
  FakeWorld world(Tripling());
  world.SetServer(0, Server::kUp);
  for (int second = 1; second < 20; ++second) {
    world.RunUntil(Seconds(second));
    ASSERT_TRUE(world.report().ready) << second;
    world.AgeOut();
    world.RunUntil(Seconds(second + 0.1));
    world.BeginCall();
  }
}

TEST(Attempts, DefaultIsFastOnlyWhileLoopbackRefuses) {
  FakeWorld::Setup setup;
  setup.localhost = true;
  FakeWorld world(setup);
  world.RunUntil(Seconds(10));
  EXPECT_GT(std::exchange(world.attempts, {}).size(), 10000 / 28U);
  world.SetServer(0, Server::kHangsUp);
  world.RunUntil(Seconds(20));
  EXPECT_LT(world.attempts.size(), 20U);
}

TEST(Attempts, SilenceGetsMoreTimeUntilASlowHandshakeFits) {
  FakeWorld::Setup setup;
  setup.settings.backoff = {absl::Minutes(1), 1, absl::Minutes(1), 0};
  FakeWorld world(setup);
  world.SetServer(0, Server::kSlow);
  world.RunUntil(Seconds(5 + 8 + 12 + 0.1));
  EXPECT_TRUE(world.report().ready);
  EXPECT_EQ(world.attempts.size(), 3U);
}

TEST(Attempts, LateServerIsNotKeptWaitingByAnAddressThatDropsPackets) {
  FakeWorld world({});
  world.zone = {1, 0};
  world.SetServer(1, Server::kDropsPackets);
  world.At(Milliseconds(700), [&] { world.SetServer(0, Server::kUp); });
  world.RunUntil(Milliseconds(1200));
  EXPECT_TRUE(world.report().ready);
}

TEST(Attempts, SlowNameServerStillGetsToAnswer) {
  FakeWorld::Setup setup;
  setup.settings.attempt_timeout = Seconds(1);
  FakeWorld world(setup);
  world.dns = FakeWorld::Dns::kSlow;
  world.SetServer(0, Server::kUp);
  world.RunUntil(Seconds(6));
  EXPECT_TRUE(world.report().ready);
}

TEST(Probes, AreOccasionalAndComeAgainBeforeGivingUp) {
  FakeWorld::Setup setup;
  setup.settings.backoff = {Milliseconds(100), 1, Milliseconds(100), 0};
  setup.settings.timeout = Seconds(60);
  setup.settings.stop_on_tls_error = false;
  FakeWorld world(setup);
  world.SetServer(0, Server::kBadCertificate);
  world.RunUntil(Milliseconds(59999));
  EXPECT_EQ(world.attempts.size(), 600U);
  EXPECT_LE(world.probes.size(), 12U);
  EXPECT_LT(world.probes.front(), Milliseconds(20));
  EXPECT_EQ(world.probes.back(), Seconds(59));
}

TEST(Probes, FindAServerThatStartsAfterTheLastAttempt) {
  FakeWorld::Setup setup = Tripling();
  setup.settings.timeout = Seconds(7);
  FakeWorld world(setup);
  world.At(Seconds(4), [&] { world.SetServer(0, Server::kUp); });
  world.RunUntil(Seconds(7));
  EXPECT_TRUE(world.report().ready);
}

TEST(Waits, AttemptLimitAndIncurableCauseEndOnlyTheFirst) {
  FakeWorld::Setup setup = Tripling();
  setup.settings.max_attempts = 2;
  setup.settings.outage_timeout = Seconds(100);
  FakeWorld world(setup);
  world.RunUntil(Milliseconds(220));
  EXPECT_EQ(world.report().stopped, StopReason::kAttemptLimit);
  world.BeginCall();
  world.RunUntil(Milliseconds(240));
  EXPECT_LE(world.calls[0].ended, Milliseconds(240));
  world.SetServer(0, Server::kUp);  // dialling goes on
  world.RunUntil(Seconds(10));
  world.SetServer(0, Server::kBadCertificate);
  world.RunUntil(Seconds(11));
  world.BeginCall();
  world.RunUntil(Seconds(109.9));
  EXPECT_EQ(world.calls[1].ended, internal::kNever);
  world.RunUntil(Seconds(110) + FakeWorld::kLongestLatency);
  EXPECT_LT(world.calls[1].ended, internal::kNever);
  EXPECT_EQ(world.report().stopped, StopReason::kTimeout);
  EXPECT_EQ(world.report().outages, 1);
}

TEST(Waits, ZeroTimeoutAllowsOneAttempt) {
  FakeWorld::Setup setup;
  setup.settings.timeout = absl::ZeroDuration();
  FakeWorld world(setup);
  world.SetServer(0, Server::kFrozen);
  world.RunUntil(setup.settings.attempt_timeout);
  EXPECT_EQ(world.report().stopped, StopReason::kAttemptLimit);
  EXPECT_EQ(world.report().attempts_until_stopped, 1);
  EXPECT_EQ(world.report().failure->cause, Cause::kTimedOut);
}

TEST(Waits, ProcessSuspendedPastItsDeadlineMakesOneMoreAttemptOfASecond) {
  for (const Server server : {Server::kUp, Server::kDown, Server::kDropsPackets}) {
    FakeWorld::Setup setup;
    setup.settings.timeout = Seconds(10);
    FakeWorld world(setup);
    world.RunUntil(Seconds(1));
    const int64_t before = world.report().attempts;
    world.Suspend(Seconds(59));
    world.SetServer(0, server);
    world.RunUntil(Seconds(61));
    EXPECT_EQ(world.report().ready, server == Server::kUp);
    EXPECT_EQ(world.report().stopped,
              server == Server::kUp ? std::nullopt : std::optional(StopReason::kTimeout));
    EXPECT_EQ(
        server == Server::kUp ? world.report().attempts : world.report().attempts_until_stopped,
        before + 1);
  }
}

TEST(Delays, StayWithinTheirBounds) {
  std::mt19937_64 random(3);
  std::uniform_real_distribution<double> unit;
  for (int trial = 0; trial < 300; ++trial) {
    Backoff backoff;
    backoff.initial = Milliseconds(10 + random() % 5000);
    backoff.max = backoff.initial * (1 + 100 * unit(random));
    backoff.multiplier = 1 + 9 * unit(random);
    backoff.jitter = 0.98 * unit(random);
    internal::Delays delays(backoff, random());
    absl::Duration ceiling = backoff.initial;
    for (int n = 0; n < 40; ++n, ceiling = std::min(backoff.max, ceiling * backoff.multiplier)) {
      const absl::Duration delay =
          n % 2 == 0 ? delays.Next() : delays.Next(Reach::kRefusedLocally, 1000);
      ASSERT_LE(delay, ceiling + absl::Microseconds(1));
      ASSERT_GE(delay, ceiling * (1 - backoff.jitter) - absl::Microseconds(1));
    }
  }
}

TEST(Delays, NothingOverflowsInAMillion) {
  internal::Delays delays(Backoff{absl::Nanoseconds(1), 1e300, absl::Hours(1), 0.5}, 1);
  delays.Next();
  for (int n = 0; n < 1000000; ++n) {
    const absl::Duration delay = delays.Next();
    if (delay < absl::Minutes(30) || delay > absl::Hours(1)) FAIL() << n << ": " << delay;
  }
}

TEST(Delays, JitterStillSpreadsClientsAtTheCap) {
  std::vector<int> tenths(10);
  for (uint64_t client = 0; client < 1000; ++client) {
    internal::Delays delays(std::nullopt, client);
    for (int n = 0; n < 10; ++n) delays.Next();
    ++tenths.at((delays.Next() - Seconds(1)) / Milliseconds(100));
  }
  EXPECT_THAT(tenths, testing::Each(AllOf(testing::Gt(60), testing::Lt(140))));
}

TEST(Delays, MissingNameIsLookedUpEverySecondUnlessTheUserChoseABackoff) {
  internal::Delays unset(std::nullopt, 1);
  internal::Delays chosen(Backoff{Seconds(5), 1, Seconds(5), 0}, 1);
  for (int n = 0; n < 100; ++n) {
    ASSERT_LE(unset.Next(Reach::kNoAddress), Seconds(1));
    ASSERT_EQ(chosen.Next(Reach::kNoAddress), Seconds(5));
  }
}

TEST(Delays, CrowdPollsLoopbackMoreSlowly) {
  internal::Delays delays(std::nullopt, 1);
  for (int n = 0; n < 100; ++n)
    ASSERT_LE(delays.Next(Reach::kRefusedLocally, 1), Backoff::Local().max);
  EXPECT_GT(delays.Next(Reach::kRefusedLocally, 1000), Milliseconds(500));
}

}  // namespace
}  // namespace redial::test
