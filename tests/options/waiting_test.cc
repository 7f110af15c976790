#include "options/waiting.h"

#include "options/environment.h"
#include "support/testing.h"

namespace redial::test {
namespace {

using internal::Patience;

constexpr const char* kSubmit = "/fl.Trainer/Submit";

struct WaitingCase {
  Patience PatienceOf(const char* method = kSubmit) const {
    internal::DriverFacts facts;
    facts.syntax = internal::Syntax::kGrpc;
    facts.calls_wait_by_default = !is_taken_over;
    return RuleFor(*MakePlan(target, settings, facts).value(), method).patience;
  }
  bool Waits(const char* method = kSubmit) const { return PatienceOf(method) == Patience::kBudget; }

  std::string target = "aggregator:39889";
  internal::Settings settings;
  bool is_taken_over = false;
};

bool Chooses(const std::string& pattern, const std::string& target) {
  WaitingCase one;
  one.target = target;
  one.settings.wait_for = {pattern};
  return one.Waits();
}

TEST(WaitFor, IsTriedAgainstEachSpellingOfTheTargetAndTheCall) {
  for (const char* pattern :
       {"*", "dns:///aggregator:39889", "aggregator:39889", "aggregator", "AGGREGATOR:*", "agg*",
        "aggregator:39889/fl.Trainer/Submit", "Aggregator:*/fl.Trainer/*", "*/Submit",
        " other, aggregator ", "other aggregator", "[a-c]ggregator"})
    EXPECT_TRUE(Chooses(pattern, "dns:///aggregator:39889")) << pattern;
  for (const char* pattern : {"aggregator:1", "aggregato", "*/submit", "*/Heartbeat", "39889"})
    EXPECT_FALSE(Chooses(pattern, "dns:///aggregator:39889")) << pattern;
}

TEST(WaitFor, TakesTheBracketsOfIpv6Literally) {
  for (const char* pattern : {"[::1]:80", "[::1]:*", "[::1]", "::1", "[::1]:80/fl.Trainer/*"})
    EXPECT_TRUE(Chooses(pattern, "[::1]:80")) << pattern;
  EXPECT_FALSE(Chooses("[::1]:80", "a1:80"));
  EXPECT_FALSE(Chooses("*[::1]:80", "a1:80"));
}

TEST(WaitFor, LastMatchDecidesAndOtherwiseTheDefault) {
  for (const bool is_taken_over : {true, false}) {
    WaitingCase one;
    one.is_taken_over = is_taken_over;
    EXPECT_EQ(one.Waits(), !is_taken_over);
    one.settings.wait_for = {"!*/Heartbeat"};
    EXPECT_EQ(one.Waits(), !is_taken_over);
    EXPECT_FALSE(one.Waits("/fl.Trainer/Heartbeat"));
    one.settings.wait_for = {"aggregator:*,!*/fl.Trainer/*", "*/Submit"};
    EXPECT_TRUE(one.Waits() && one.Waits("/other/Method"));
    EXPECT_FALSE(one.Waits("/fl.Trainer/Heartbeat"));
    one.settings.wait_for = {"another"};
    EXPECT_FALSE(one.Waits());
  }
}

TEST(WaitFor, YieldsToCallsWaitAndThatToTheServiceConfig) {
  WaitingCase one;
  one.settings.wait_for = {"*"};
  one.settings.calls_wait = false;
  EXPECT_EQ(one.PatienceOf(), Patience::kOneAttempt);
  one.settings.service_config = R"({"methodConfig": [{"name": [{}], "waitForReady": true}]})";
  EXPECT_EQ(one.PatienceOf(), Patience::kDeadline);
}

TEST(WaitFor, BadPatternIsNamed) {
  for (const std::string bad : {"!", "!!a", "ps-[0", "/fl.Trainer/Submit"}) {
    Options options = Quiet();
    options.wait_for = {"good," + bad};
    EXPECT_THAT(Message(Connection::Open("127.0.0.1:1", options).status()),
                AllOf(HasSubstr("wait_for"), HasSubstr('"' + bad + '"')));
    for (const char* name : {"REDIAL_WAIT_FOR", "REDIAL_TARGETS"}) {
      const Variable set(name, bad);
      EXPECT_THAT(Message(FromEnvironment().status()),
                  AllOf(HasSubstr(name), HasSubstr('"' + bad + '"')));
    }
  }
  EXPECT_FALSE(internal::Patterns::Parse("wait_for", {std::string(1001, 'a')}).ok());
  EXPECT_FALSE(internal::Patterns::Parse("wait_for", std::vector<std::string>(1001, "a")).ok());
}

// The operator's list is for every channel of the process, so it cannot mean "only these" of one
// that the program opened in order to wait.
TEST(WaitFor, VariableReplacesTheListAndLeavesTheDefaultWhereNothingMatches) {
  Options given;
  given.wait_for = {"!*/Submit"};
  const Variable set("REDIAL_WAIT_FOR", "another,!*/Heartbeat");
  WaitingCase one;
  one.settings.wait_for = FromEnvironment(given)->wait_for;
  EXPECT_TRUE(one.Waits());
  EXPECT_FALSE(one.Waits("/fl.Trainer/Heartbeat"));
}

TEST(TakeOver, OperatorAsksForWaitingByAVariableThatNeedsIt) {
  EXPECT_FALSE(internal::ReadTakeOverVariables().asks_for_waiting);
  for (const auto& [name, value] :
       {std::pair("REDIAL_CALLS_WAIT", "on"), std::pair("REDIAL_FOLLOW_HEALTH", "on"),
        std::pair("REDIAL_TIMEOUT", "5"), std::pair("REDIAL_OUTAGE_TIMEOUT", "inf")}) {
    const Variable set(name, value);
    for (const auto& [list, asks] :
         {std::pair("", true), std::pair("!*/Beat", true), std::pair("hub", false)}) {
      const Variable patterns("REDIAL_WAIT_FOR", list);
      EXPECT_EQ(internal::ReadTakeOverVariables().asks_for_waiting, asks) << name << " " << list;
    }
  }
  const Variable targets("REDIAL_TARGETS", "hub");
  EXPECT_FALSE(internal::ReadTakeOverVariables().asks_for_waiting);
}

TEST(TakeOver, TargetsWithOnlyExclusionsMeansAllOthers) {
  for (const auto& [list, takes_hub, takes_other] :
       {std::tuple("", true, true), std::tuple("HUB", true, false),
        std::tuple("!hub:*", false, true), std::tuple("*:1 !other", true, false)}) {
    const Variable set("REDIAL_TARGETS", list);
    EXPECT_EQ(internal::IsAmongTargets("dns:///hub:1"), takes_hub) << list;
    EXPECT_EQ(internal::IsAmongTargets("other:1"), takes_other) << list;
  }
}

}  // namespace
}  // namespace redial::test
