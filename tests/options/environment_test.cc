#include "options/environment.h"

#include "support/testing.h"

namespace redial::test {
namespace {

TEST(Environment, IsLaidOverTheOptionsAsPeopleTypeIt) {
  Options given;
  given.outage_timeout = Seconds(7);
  given.keepalive = Keepalive{Seconds(1), Seconds(2), true};
  const std::array<Variable, 10> set = {{{"REDIAL_TIMEOUT", " INF "},
                                         {"REDIAL_OUTAGE_TIMEOUT", ""},
                                         {"REDIAL_ATTEMPT_TIMEOUT", "1.5 m"},
                                         {"REDIAL_BACKOFF_MAX", "50ms"},
                                         {"REDIAL_BACKOFF_MULTIPLIER", "3"},
                                         {"REDIAL_BACKOFF_JITTER", "0"},
                                         {"REDIAL_KEEPALIVE", "30"},
                                         {"REDIAL_FALLBACK", "Off\r"},
                                         {"REDIAL_LOG", "JSON"},
                                         {"REDIAL_LOG_LEVEL", "Error"}}};
  const Options options = FromEnvironment(given).value();
  EXPECT_THAT((std::array{options.timeout, options.outage_timeout, options.attempt_timeout,
                          options.backoff->initial, options.backoff->max,
                          options.keepalive->interval, options.keepalive->timeout}),
              ElementsAre(absl::InfiniteDuration(), Seconds(7), Seconds(90), Milliseconds(50),
                          Milliseconds(50), Seconds(30), Seconds(2)));
  EXPECT_EQ(options.backoff->multiplier, 3);
  EXPECT_EQ(options.backoff->jitter, 0);
  EXPECT_FALSE(options.fallback);
  EXPECT_EQ(options.log.format, Log::Format::kJson);
  EXPECT_EQ(options.log.level, Event::Level::kError);
}

TEST(Environment, AHealthServiceThatIsNotAsciiIsABadVariable) {
  const Variable set("REDIAL_HEALTH_SERVICE", "caf\xC3\xA9");
  internal::Settings settings;
  Log log;
  EXPECT_THAT(ApplyEnvironment(settings, log).bad, ElementsAre(HasSubstr("printable ASCII")));
  EXPECT_EQ(settings.health_service, std::nullopt);
}

TEST(Environment, SetsWhatAnOperatorTunes) {
  const std::array<Variable, 6> set = {{{"REDIAL_CALLS_WAIT", "no"},
                                        {"REDIAL_RECONNECT", "0"},
                                        {"REDIAL_MAX_ATTEMPTS", " 3"},
                                        {"REDIAL_USE_PROXY", "False"},
                                        {"REDIAL_STOP_ON_TLS_ERROR", "off"},
                                        {"REDIAL_FOLLOW_HEALTH", "on"}}};
  const Options options = FromEnvironment().value();
  EXPECT_FALSE(options.calls_wait || options.reconnect || options.use_proxy ||
               options.stop_on_tls_error);
  EXPECT_EQ(std::tuple(options.max_attempts, options.follow_health, options.health_service),
            std::tuple(3, true, ""));
  const Variable service("REDIAL_HEALTH_SERVICE", " fl.Trainer ");
  EXPECT_EQ(FromEnvironment()->health_service, "fl.Trainer");
}

TEST(Environment, ChangesNothingUnlessSet) {
  Options given;
  given.keepalive.emplace();
  EXPECT_FALSE(FromEnvironment(given)->backoff);
  const Variable off("REDIAL_KEEPALIVE", "OFF");
  EXPECT_FALSE(FromEnvironment(given)->keepalive);
}

TEST(Environment, DeadPeerTimeoutIsADurationOrOff) {
  for (const auto& [typed, meant] :
       {std::pair("4", Seconds(4)), std::pair("Off", absl::InfiniteDuration()),
        std::pair("inf", absl::InfiniteDuration())}) {
    const Variable set("REDIAL_DEAD_PEER_TIMEOUT", typed);
    EXPECT_EQ(FromEnvironment()->dead_peer_timeout, meant);
  }
}

TEST(Environment, BadValueNamesItsVariable) {
  const Variable initial("REDIAL_BACKOFF_INITIAL", "2s");
  for (const auto& [name, value] :
       {std::pair("REDIAL_TIMEOUT", "soon\033"), std::pair("REDIAL_OUTAGE_TIMEOUT", "-1"),
        std::pair("REDIAL_ATTEMPT_TIMEOUT", "0"), std::pair("REDIAL_BACKOFF_MAX", "inf"),
        std::pair("REDIAL_BACKOFF_MAX", "1s"), std::pair("REDIAL_BACKOFF_MULTIPLIER", "0.5"),
        std::pair("REDIAL_BACKOFF_JITTER", "nan"), std::pair("REDIAL_KEEPALIVE", "on"),
        std::pair("REDIAL_FALLBACK", "2"), std::pair("REDIAL_MAX_ATTEMPTS", "-1"),
        std::pair("REDIAL_LOG", "xml"), std::pair("REDIAL_DEAD_PEER_TIMEOUT", "0"),
        std::pair("REDIAL_LOG_LEVEL", "loud")}) {
    const Variable bad(name, value);
    const absl::Status status = FromEnvironment().status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << name;
    EXPECT_THAT(Message(status), AllOf(testing::StartsWith(name), Not(HasSubstr("\033"))));
  }
}

}  // namespace
}  // namespace redial::test
