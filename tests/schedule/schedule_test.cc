#include "schedule/schedule.h"

#include <algorithm>
#include <random>

#include "support/testing.h"

namespace redial::test {
namespace {

using internal::Schedule;
using Action = Schedule::Action;
using Failure = Schedule::Failure;
using Time = Schedule::Time;

// Drives a schedule on simulated time.
struct Simulation {
  explicit Simulation(const Schedule::Limits& limits, uint64_t seed = 1)
      : schedule(limits, Time(), seed) {}

  Action Step() {
    for (;;) {
      const Action action = schedule.Next(now);
      if (action != Action::kNone) return action;
      EXPECT_GT(schedule.wake_time(), now);
      now = schedule.wake_time();
      if (now == absl::InfiniteDuration()) return Action::kNone;
    }
  }
  Time Until(Action wanted) {
    for (Action action = Step(); action != wanted && action != Action::kNone;) action = Step();
    return now;
  }
  // Gives the time of the attempt.
  Time FailNext(Failure failure = Failure::kExplained, int crowd = 1) {
    schedule.Failed(Until(Action::kAttempt), failure, crowd);
    return now;
  }
  Time ConnectFor(absl::Duration lifetime) {
    const Time attempt = Until(Action::kAttempt);
    schedule.Ready(now);
    schedule.Lost(now += lifetime);
    return attempt;
  }

  Schedule schedule;
  Time now;
};

Schedule::Limits Tripling() {
  Schedule::Limits limits;
  limits.backoff = {Milliseconds(200), 3, Seconds(10), 0};
  return limits;
}

TEST(Schedule, AttemptsFollowTheFormula) {
  for (const Failure failure :
       {Failure::kRefusedLocally, Failure::kExplained, Failure::kUnexplained, Failure::kPresumed}) {
    Simulation run(Tripling());
    for (const int at : {0, 200, 800, 2600, 8000, 18000, 28000}) {
      EXPECT_EQ(run.FailNext(failure), Milliseconds(at));
    }
  }
}

TEST(ScheduleProperty, DelaysStayWithinTheirBounds) {
  std::mt19937_64 random(3);
  std::uniform_real_distribution<double> unit;
  for (int trial = 0; trial < 300; ++trial) {
    Schedule::Limits limits;
    Backoff& backoff = limits.backoff.emplace();
    backoff.initial = Milliseconds(10 + random() % 5000);
    backoff.max = backoff.initial * (1 + 100 * unit(random));
    backoff.multiplier = 1 + 9 * unit(random);
    backoff.jitter = 0.98 * unit(random);
    Simulation run(limits, random());
    Time last = run.FailNext();
    absl::Duration ceiling = backoff.initial;
    for (int n = 0; n < 40; ++n, ceiling = std::min(backoff.max, ceiling * backoff.multiplier)) {
      const absl::Duration delay = run.FailNext() - last;
      last = run.now;
      ASSERT_LE(delay, ceiling + absl::Microseconds(1));
      ASSERT_GE(delay, ceiling * (1 - backoff.jitter) - absl::Microseconds(1));
    }
  }
}

TEST(ScheduleProperty, NothingOverflowsInAMillionAttempts) {
  Schedule::Limits limits;
  limits.backoff = {absl::Nanoseconds(1), 1e300, absl::Hours(1), 0.5};
  Simulation run(limits);
  run.FailNext();
  run.FailNext();
  for (int n = 0; n < 1000000; ++n) {
    const absl::Duration delay = run.schedule.delay();
    if (delay < absl::Minutes(30) || delay > absl::Hours(1)) FAIL() << n << ": " << delay;
    run.FailNext();
  }
  EXPECT_EQ(run.schedule.attempts(), 1000002);
}

TEST(ScheduleProperty, EveryWaitEndsByItsDeadlineWhateverHappens) {
  std::mt19937_64 random(4);
  for (int trial = 0; trial < 500; ++trial) {
    Schedule::Limits limits;
    limits.timeout = Milliseconds(1 + random() % 20000);
    limits.max_attempts = static_cast<int>(random() % 4);
    limits.can_peek = random() % 2 == 0;
    Simulation run(limits, random());
    for (Action action = run.Step(); action != Action::kGiveUp; action = run.Step()) {
      ASSERT_LT(run.now, limits.timeout);
      if (random() % 2 == 0) run.schedule.Failed(run.now, static_cast<Failure>(random() % 4));
      if (random() % 9 == 0) run.schedule.Diagnosed(run.now, false);
    }
    ASSERT_LE(run.now, limits.timeout);
    ASSERT_TRUE(limits.max_attempts == 0 || run.schedule.attempts() <= limits.max_attempts);
  }
}

TEST(Schedule, JitterStillSpreadsClientsAtTheCap) {
  std::vector<int> tenths(10);
  for (uint64_t client = 0; client < 1000; ++client) {
    Simulation run({}, client);
    for (int n = 0; n < 10; ++n) run.FailNext();
    ++tenths.at((run.schedule.delay() - Seconds(1)) / Milliseconds(100));
  }
  EXPECT_THAT(tenths, testing::Each(AllOf(testing::Gt(60), testing::Lt(140))));
}

TEST(Schedule, DefaultIsFastOnlyWhileLoopbackRefuses) {
  Simulation run({});
  for (int n = 0; n < 100; ++n) {
    run.FailNext(Failure::kRefusedLocally);
    ASSERT_LE(run.schedule.delay(), Backoff::Local().max);
  }
  run.FailNext(Failure::kUnexplained);
  EXPECT_THAT(run.schedule.delay(),
              AllOf(testing::Ge(Milliseconds(50)), testing::Le(Milliseconds(100))));
  run.FailNext(Failure::kRefusedLocally, /*crowd=*/1000);
  EXPECT_GT(run.schedule.delay(), Milliseconds(500));
}

TEST(Schedule, FlappingServerIsNotHammered) {
  Simulation run(Tripling());
  for (const int at : {0, 200, 800, 2600, 8000}) {
    EXPECT_EQ(run.ConnectFor(Milliseconds(10)), Milliseconds(at));
  }
  const Time stable = run.ConnectFor(Schedule::kStable) + Schedule::kStable;
  EXPECT_EQ(run.FailNext(), stable);
  EXPECT_EQ(run.FailNext(), stable + Milliseconds(200));
}

TEST(Schedule, WaitingCallSkipsADelayOnlyIfTheLastOneWasAnswered) {
  Simulation run(Tripling());
  run.ConnectFor(Milliseconds(10));
  run.schedule.CallWaiting(run.now);
  EXPECT_EQ(run.ConnectFor(Milliseconds(10)), Milliseconds(10));
  run.schedule.CallWaiting(run.now);
  EXPECT_EQ(run.ConnectFor(Milliseconds(10)), Milliseconds(610));
  run.schedule.CallAnswered();
  run.schedule.CallWaiting(run.now);
  EXPECT_EQ(run.ConnectFor(Milliseconds(10)), Milliseconds(620));
}

TEST(Schedule, SilentAttemptLastsItsTimeoutAndIsDiagnosedEarly) {
  Simulation run({});
  EXPECT_EQ(run.Until(Action::kAttempt), Time());
  EXPECT_EQ(run.Until(Action::kDiagnose), Milliseconds(250));
  EXPECT_EQ(run.Until(Action::kAttempt), Seconds(5));
}

TEST(Schedule, DiagnosisIsOccasionalAndComesAgainBeforeGivingUp) {
  Schedule::Limits limits;
  limits.backoff = {Milliseconds(100), 1, Milliseconds(100), 0};
  limits.timeout = Seconds(60);
  Simulation run(limits);
  std::vector<Time> diagnoses;
  for (Action action = run.Step(); action != Action::kGiveUp; action = run.Step()) {
    if (action == Action::kAttempt) run.schedule.Failed(run.now, Failure::kUnexplained);
    if (action == Action::kDiagnose) diagnoses.push_back(run.now);
  }
  EXPECT_EQ(run.schedule.attempts(), 600);
  EXPECT_LE(diagnoses.size(), 12U);
  EXPECT_EQ(diagnoses.front(), Time());
  EXPECT_EQ(diagnoses.back(), Seconds(59));
}

TEST(Schedule, AttemptLimitAndIncurableCauseEndOnlyTheFirstWait) {
  Schedule::Limits limits = Tripling();
  limits.max_attempts = 2;
  limits.outage_timeout = Seconds(100);
  Simulation run(limits);
  run.FailNext();
  run.FailNext();
  EXPECT_EQ(run.Until(Action::kGiveUp), Milliseconds(200));
  EXPECT_EQ(run.schedule.stop_reason(), StopReason::kAttemptLimit);

  const Time lost = run.ConnectFor(Seconds(5)) + Seconds(5);  // dialling went on
  for (int n = 0; n < 5; ++n) run.schedule.Diagnosed(run.FailNext(), /*incurable=*/true);
  EXPECT_EQ(run.Until(Action::kGiveUp), lost + Seconds(100));
  EXPECT_EQ(run.schedule.stop_reason(), StopReason::kTimeout);
}

TEST(Schedule, ZeroTimeoutAllowsOneAttempt) {
  Schedule::Limits limits;
  limits.timeout = absl::ZeroDuration();
  Simulation run(limits);
  EXPECT_EQ(run.Step(), Action::kAttempt);
  EXPECT_EQ(run.Until(Action::kGiveUp), limits.attempt_timeout);
  EXPECT_EQ(run.schedule.attempts(), 1);
}

}  // namespace
}  // namespace redial::test
