#include <future>
#include <sstream>

#include <absl/strings/ascii.h>
#include <nlohmann/json.hpp>
#include <spdlog/sinks/ostream_sink.h>
#include <spdlog/spdlog.h>

#include "log/format.h"
#include "log/repeat_filter.h"
#include "support/testing.h"

namespace redial::test {
namespace {

using nlohmann::json;
using Type = Event::Type;

Event Failure(int64_t attempt, absl::Duration elapsed, Cause cause = Cause::kRefused) {
  Event event;
  event.type = Type::kAttemptFailed;
  event.level = Event::Level::kWarning;
  event.target = "host:1";
  event.cause = cause;
  event.attempt = attempt;
  event.elapsed = elapsed;
  return event;
}

TEST(RepeatFilter, TenMinutesWithOneCauseTakeADozenLinesThatCountEveryAttempt) {
  internal::RepeatFilter folder;
  int lines = 0;
  int64_t counted = 0;
  for (int64_t attempt = 1; attempt <= 24000; ++attempt) {
    Event event = Failure(attempt, Milliseconds(25) * (attempt - 1));
    if (attempt == 24000) event.type = Type::kGaveUp;
    if (!folder.Admit(event)) continue;
    ++lines;
    counted += 1 + event.repeats;
  }
  EXPECT_THAT(lines, AllOf(testing::Ge(8), testing::Le(13)));
  EXPECT_EQ(counted, 24000);
}

TEST(RepeatFilter, ChangeOfCauseIsShownAtOnce) {
  internal::RepeatFilter folder;
  std::vector<Event> events = {Failure(1, Seconds(0)), Failure(2, Milliseconds(1)),
                               Failure(3, Milliseconds(2), Cause::kTimedOut)};
  EXPECT_TRUE(folder.Admit(events[0]));
  EXPECT_FALSE(folder.Admit(events[1]));
  EXPECT_TRUE(folder.Admit(events[2]));
  EXPECT_EQ(events[2].repeats, 1);
}

TEST(Format, JsonHasTheStableFields) {
  Event event = Failure(3, Milliseconds(1500));
  event.time = absl::FromUnixMillis(1001);
  event.address = "10.0.0.1:1";
  event.hint = "Start it.";
  event.delay = Milliseconds(200);
  EXPECT_EQ(json::parse(internal::FormatJson(event, {{"rank", "4"}})), json::parse(R"({
    "time": "1970-01-01T00:00:01.001Z", "level": "warning", "event": "attempt_failed",
    "target": "host:1", "address": "10.0.0.1:1", "cause": "refused", "hint": "Start it.",
    "warning": null, "attempt": 3, "repeats": 0, "connections": 0, "delay": 0.2, "elapsed": 1.5,
    "labels": {"rank": "4"}})"));
}

TEST(Format, LabelsStayText) {
  const internal::Labels labels = {
      {"a\nb", "\033[2J\xFF\xC2\x9B\x7F{}%v" + std::string(9000, 'x')}};
  const Event event = Failure(1, Seconds(0));
  EXPECT_TRUE(json::accept(internal::FormatJson(event, labels)));
  for (const std::string& line :
       {internal::FormatJson(event, labels), internal::FormatText(event, labels)}) {
    EXPECT_TRUE(std::all_of(line.begin(), line.end(), absl::ascii_isprint)) << line;
    EXPECT_LT(line.size(), 600U);
  }
}

TEST(EventLog, WritesToTheUsersLoggerAndLeavesTheRegistryAlone) {
  const Port port;
  std::ostringstream lines;
  Options options;
  options.max_attempts = 3;
  options.log = {Log::Format::kJson,
                 std::make_shared<spdlog::logger>(
                     "mine", std::make_shared<spdlog::sinks::ostream_sink_mt>(lines)),
                 {{"job", "j7"}}};
  options.log.logger->set_pattern("%v");
  ASSERT_FALSE(Connect(port.v4(), options).ok());
  std::vector<std::string> events;
  std::istringstream written(lines.str());
  for (std::string line; std::getline(written, line);) {
    events.push_back(json::parse(line).at("event"));
    EXPECT_EQ(json::parse(line).at("labels").at("job"), "j7");
  }
  EXPECT_THAT(events, ElementsAre("attempt_failed", "gave_up"));
  EXPECT_EQ(spdlog::get("redial"), nullptr);
}

TEST(EventLog, DefaultIsTextOnStandardErrorOnly) {
  const Port port;
  Recorder recorder;
  Options options = recorder.options();
  options.log = {};
  options.max_attempts = 1;
  testing::internal::CaptureStdout();
  testing::internal::CaptureStderr();
  EXPECT_FALSE(Connect(port.v4(), options).ok());
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              HasSubstr("error redial: gave_up target=" + port.v4() + " cause=refused"));
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
}

TEST(EventLog, StuckOrThrowingCallbacksDoNotStallAnotherConnection) {
  const Port port;
  std::promise<void> release;
  Options stuck = Quiet();
  stuck.on_event = [released = release.get_future().share()](const Event&) {
    released.wait();
    throw std::runtime_error("from the callback");
  };
  const std::vector<Connection> others = {Open(port.v4(), stuck), Open(port.v4(), stuck),
                                          Open(port.v4(), stuck)};
  Recorder recorder;
  Options options = recorder.options();
  options.max_attempts = 3;
  const Connection connection = Open(port.v4(), options);
  EXPECT_EQ(recorder.Await(Type::kGaveUp).attempt, 3);
  release.set_value();
}

}  // namespace
}  // namespace redial::test
