#include "support/calls.h"
#include "support/server.h"

namespace redial::test {
namespace {

TEST(Group, WaitAnyGivesTheEarliestThatIsReady) {
  const std::array<Port, 3> ports;
  const Group group = Group::Open({ports[0].v4(), ports[1].v4(), ports[2].v4()}, Quiet()).value();
  const Server last(ports[2].v4());
  EXPECT_EQ(group.WaitAny().value(), 2U);
  {
    const Server middle(ports[1].v4());
    ASSERT_TRUE(group.connections()[1].Wait().ok());
    EXPECT_EQ(group.WaitAny(absl::ZeroDuration()).value(), 1U);
  }
  EXPECT_TRUE(Eventually([&] { return group.WaitAny().value() == 2; }));
}

TEST(Group, WaitsEndAtTheirLimitWithEachMissingTargetsDiagnosis) {
  const std::array<Port, 3> ports;
  const Server server(ports[1].v4());
  const Group group = Group::Open({ports[0].v4(), ports[1].v4(), ports[2].v4()}, Quiet()).value();
  ASSERT_TRUE(group.WaitAny().ok());
  ASSERT_TRUE(Eventually([&] { return group.connections()[2].diagnosis().cause.has_value(); }));
  const absl::Status status = group.WaitAll(Milliseconds(1));
  EXPECT_TRUE(absl::IsDeadlineExceeded(status));
  const std::vector<Diagnosis> missing = GetDiagnoses(status);
  ASSERT_EQ(missing.size(), 2U);
  EXPECT_EQ(missing[1].target, ports[2].v4());
  EXPECT_EQ(missing[1].cause, Cause::kRefused);
  EXPECT_EQ(missing[1].stopped, std::nullopt);
  EXPECT_THAT(GetDiagnoses(absl::UnavailableError("another")), IsEmpty());
}

TEST(Group, WaitAnyFailsOnlyWhenEveryTargetHas) {
  const std::array<Port, 2> ports;
  Options options = Quiet();
  options.max_attempts = 2;
  const absl::Status status =
      Group::Open({ports[0].v4(), ports[1].v4()}, options)->WaitAny().status();
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_THAT(GetDiagnoses(status),
              AllOf(testing::SizeIs(2),
                    testing::Each(testing::Field(&Diagnosis::stopped, StopReason::kAttemptLimit))));
  EXPECT_TRUE(Group::Open({})->WaitAll().ok());
  EXPECT_TRUE(absl::IsInvalidArgument(Group::Open({})->WaitAny().status()));
}

TEST(Group, CloseEndsBothWaitsFromAnotherThread) {
  const std::array<Port, 2> ports;
  Options options = Quiet();
  options.timeout = absl::InfiniteDuration();
  const Group group = Group::Open({ports[0].v4(), ports[1].v4()}, options).value();
  auto all = std::async(std::launch::async, [&] { return group.WaitAll(); });
  auto any = std::async(std::launch::async, [&] { return group.WaitAny().status(); });
  AwaitAttempts(group.connections()[0], 2);
  group.Close();
  EXPECT_TRUE(absl::IsCancelled(all.get()));
  EXPECT_TRUE(absl::IsCancelled(any.get()));
}

}  // namespace
}  // namespace redial::test
