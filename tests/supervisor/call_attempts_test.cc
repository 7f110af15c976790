// What a call that finds no connection is given, on simulated time.
#include "supervisor/fake_world.h"
#include "support/testing.h"

namespace redial::test {
namespace {

using internal::Patience;

// Between attempts it sleeps for a minute, so only a call can explain an earlier one.
FakeWorld::Setup Sleepy() {
  FakeWorld::Setup setup;
  setup.settings.backoff = {absl::Minutes(1), 1, absl::Minutes(1), 0};
  return setup;
}

FakeWorld::Setup OnLoopback() {
  FakeWorld::Setup setup;
  setup.localhost = true;
  return setup;
}

// Gives the call as it stands `after` that long.
FakeWorld::Call MakeCall(FakeWorld& world, Patience patience, absl::Duration after) {
  world.BeginCall(patience);
  world.RunUntil(world.Now() + after);
  return world.calls.back();
}

TEST(FirstCall, FindsAServerThatRestartedMeanwhile) {
  for (const Patience patience : {Patience::kOneAttempt, Patience::kBudget, Patience::kDeadline}) {
    for (const absl::Duration budget : {Seconds(2), absl::InfiniteDuration()}) {
      FakeWorld::Setup setup = Sleepy();
      setup.settings.outage_timeout = budget;
      FakeWorld world(setup);
      world.SetServer(0, FakeWorld::Server::kUp);
      world.At(Seconds(5), [&] { world.SetServer(0, FakeWorld::Server::kDown); });
      world.At(Seconds(10), [&] { world.SetServer(0, FakeWorld::Server::kUp); });
      world.RunUntil(Seconds(20));
      ASSERT_FALSE(world.report().ready);
      EXPECT_TRUE(MakeCall(world, patience, Milliseconds(50)).was_sent);
    }
  }
}

TEST(FirstCall, SharesItsAttemptAndLaterCallsFollowTheBackoff) {
  FakeWorld world(Sleepy());
  world.RunUntil(Seconds(1));
  world.BeginCall(Patience::kOneAttempt);
  world.BeginCall(Patience::kOneAttempt);
  for (int later = 2; later < 50; ++later)
    world.At(Seconds(later), [&] { world.BeginCall(Patience::kOneAttempt); });
  world.RunUntil(Seconds(60));
  EXPECT_THAT(world.attempts, ElementsAre(Seconds(0), Seconds(1)));
  for (const FakeWorld::Call& call : world.calls) {
    EXPECT_FALSE(call.was_sent);
    EXPECT_LE(call.ended - call.began, Milliseconds(50));
  }
  world.RunUntil(Seconds(61));
  EXPECT_EQ(world.attempts.back(), Seconds(61));
}

TEST(FirstCall, GetsNoAttemptAfterALossWithReconnectOff) {
  FakeWorld::Setup setup;
  setup.settings.reconnect = false;
  FakeWorld world(setup);
  world.SetServer(0, FakeWorld::Server::kUp);
  world.At(Seconds(5), [&] { world.SetServer(0, FakeWorld::Server::kUp); });
  world.RunUntil(Seconds(6));
  EXPECT_FALSE(MakeCall(world, Patience::kDeadline, Seconds(60)).was_sent);
  EXPECT_EQ(world.attempts.size(), 1U);
}

TEST(CallThatDoesNotWait, OutlastsAHandshakeOfMoreThanOneAttempt) {
  FakeWorld world({});
  world.SetServer(0, FakeWorld::Server::kSlow);
  const FakeWorld::Call call = MakeCall(world, Patience::kOneAttempt, Seconds(30));
  EXPECT_TRUE(call.was_sent);
  EXPECT_LT(call.ended, Seconds(12.1));
}

TEST(CallThatDoesNotWait, IsFailedForSilenceWhenGrpcWouldFailIt) {
  for (const auto server : {FakeWorld::Server::kFrozen, FakeWorld::Server::kDropsPackets}) {
    FakeWorld world({});
    world.SetServer(0, server);
    world.RunUntil(Seconds(3));
    const FakeWorld::Call call = MakeCall(world, Patience::kOneAttempt, Seconds(60));
    EXPECT_THAT(call.ended - call.began, AllOf(testing::Ge(Seconds(20)), testing::Le(Seconds(21))));
  }
}

TEST(CallThatDoesNotWait, ReachesALoopbackServerThatIsListeningWhenItBegins) {
  for (const bool is_awaited : {true, false}) {
    FakeWorld world(OnLoopback());
    world.SetWaiting(is_awaited);
    for (int call = 0; call < 20; ++call)
      ASSERT_FALSE(MakeCall(world, Patience::kOneAttempt, Milliseconds(333)).was_sent);
    world.SetServer(0, FakeWorld::Server::kUp);
    EXPECT_TRUE(MakeCall(world, Patience::kOneAttempt, Milliseconds(50)).was_sent);
  }
}

TEST(AbsentLoopbackServer, IsDialledAsSeldomAsARemoteOneWhileNothingWaits) {
  FakeWorld world(OnLoopback());
  world.SetWaiting(false);
  world.RunUntil(Seconds(600));
  const Backoff remote = Backoff::Remote();
  EXPECT_LE(world.attempts.size(), 10 + Seconds(600) / (remote.max * (1 - remote.jitter)));
}

TEST(AbsentLoopbackServer, IsFoundAtOnceByWhateverWaits) {
  const std::vector<std::function<void(FakeWorld&)>> waits = {
      [](FakeWorld& world) { world.SetWaiting(true); },
      [](FakeWorld& world) { world.WaitOnChannel(); },
      [](FakeWorld& world) { world.BeginCall(Patience::kBudget); },
      [](FakeWorld& world) { world.BeginCall(Patience::kDeadline); }};
  for (const auto& begin_waiting : waits) {
    for (int tenths = 1; tenths < 20; ++tenths) {
      FakeWorld world(OnLoopback());
      world.SetWaiting(false);
      world.RunUntil(Seconds(30));
      begin_waiting(world);
      world.RunUntil(Seconds(30 + 0.1 * tenths));
      world.SetServer(0, FakeWorld::Server::kUp);
      world.RunUntil(world.Now() + Backoff::Local().max + Milliseconds(15));
      ASSERT_TRUE(world.report().ready) << &begin_waiting - waits.data() << " " << tenths;
    }
  }
}

TEST(AbsentLoopbackServer, IsAwaitedByOnConnect) {
  FakeWorld::Setup setup = OnLoopback();
  setup.has_on_connect = true;
  FakeWorld world(setup);
  world.SetWaiting(false);
  world.RunUntil(Seconds(10));
  EXPECT_GT(world.attempts.size(), 10000 / 28U);
}

}  // namespace
}  // namespace redial::test
