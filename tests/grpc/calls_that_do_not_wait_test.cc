// A call that does not wait must fare as well as on a plain channel.
#include <mutex>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/spdlog.h>

#include "support/calls.h"
#include "support/server.h"

namespace redial::test {
namespace {

using grpc::StatusCode;

class CapturedLog : public spdlog::sinks::base_sink<std::mutex> {
 public:
  // How many lines hold `text`.
  int64_t Count(const std::string& text) {
    const std::lock_guard lock(mutex_);
    return std::count_if(lines_.begin(), lines_.end(),
                         [&](const std::string& line) { return absl::StrContains(line, text); });
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    lines_.emplace_back(message.payload.data(), message.payload.size());
  }
  void flush_() override {}

  std::vector<std::string> lines_;
};

Options NotWaiting(Options options = Quiet()) {
  options.calls_wait = false;
  return options;
}

std::string RetryingConfig(const char* more) {
  return absl::StrCat(R"({"methodConfig": [{"name": [{}], )", more, R"("retryPolicy": {
    "maxAttempts": 5, "initialBackoff": "1s", "maxBackoff": "4s", "backoffMultiplier": 2,
    "retryableStatusCodes": ["UNAVAILABLE"]}}]})");
}

TEST(CallThatDoesNotWait, FindsAServerThatRestartedWhileTheWorkerComputed) {
  for (const Style style : kStyles) {
    const Port port;
    Recorder recorder;
    Options options = NotWaiting(recorder.options());
    options.backoff = {absl::Hours(1), 1, absl::Hours(1), 0};
    options.outage_timeout = Milliseconds(20);
    std::optional<Server> server(std::in_place, port.v4());
    const Connection connection = OpenReady(port.v4(), options);
    ASSERT_TRUE(Call(style, connection.channel()).ok());
    server.reset();
    recorder.Await(Event::Type::kGaveUp);
    server.emplace(port.v4());
    const grpc::Status status = Call(style, connection.channel());
    EXPECT_TRUE(status.ok()) << status.error_message();
  }
}

TEST(CallThatDoesNotWait, GoesThroughOnLoopbackIfTheServerIsListeningWhenItBegins) {
  for (const Style style : kStyles) {
    const Port port;
    const Connection connection = Open(port.v4(), NotWaiting());
    for (int call = 0; call < 5; ++call)
      ASSERT_THAT(Call(style, connection.channel()).error_message(), HasSubstr("refused"));
    const Server server(port.v4());
    const grpc::Status status = Call(style, connection.channel());
    EXPECT_TRUE(status.ok()) << status.error_message();
  }
}

TEST(CallThatDoesNotWait, IsRetriedByTheServiceConfigsPolicy) {
  for (const bool config_turns_waiting_off : {true, false}) {
    for (const bool holds_calls : {true, false}) {
      const Port port;
      Recorder recorder;
      Options options = recorder.options();
      options.calls_wait = config_turns_waiting_off;
      options.service_config =
          RetryingConfig(config_turns_waiting_off ? R"("waitForReady": false,)" : "");
      if (holds_calls) options.interceptors = [] { return InterceptorFactories(); };
      const Connection connection = Open(port.v4(), options);
      recorder.Await(Event::Type::kAttemptFailed);
      PendingCall call(connection.channel());
      AwaitAttempts(connection, 2);
      const Server server(port.v4());
      const Said said = call.Get();
      EXPECT_EQ(said.code, StatusCode::OK) << said.message;
    }
  }
}

TEST(CallThatDoesNotWait, HasTheDiagnosisWhenItsRetriesRunOut) {
  const Port port;
  Options options = NotWaiting();
  options.service_config = R"({"methodConfig": [{"name": [{}], "retryPolicy": {
    "maxAttempts": 3, "initialBackoff": "0.05s", "maxBackoff": "0.05s", "backoffMultiplier": 1,
    "retryableStatusCodes": ["UNAVAILABLE"]}}]})";
  const Connection connection = Open(port.v4(), options);
  for (const Style style : kStyles) {
    const grpc::Status status = Call(style, connection.channel());
    EXPECT_EQ(status.error_code(), StatusCode::UNAVAILABLE);
    EXPECT_THAT(status.error_message(), HasSubstr("refused: Nothing listens"));
  }
}

TEST(CallThatDoesNotWait, IsNotFailedBecauseAHealthyServersConnectionsAreShort) {
  const Port port;
  ServerOptions settings;
  settings.arguments[GRPC_ARG_MAX_CONNECTION_AGE_MS] = 20;
  const Server server(port.v4(), settings);
  Options options = NotWaiting();
  options.backoff = {absl::Hours(1), 1, absl::Hours(1), 0};
  const Connection connection = Open(port.v4(), options);
  // The pauses let some connections end unused.
  for (int call = 0; call < 40; ++call) {
    const Said said = Say(connection);
    ASSERT_EQ(said.code, StatusCode::OK) << call << ": " << said.message;
    absl::SleepFor(Milliseconds(2 * call));
  }
}

TEST(CallThatDoesNotWait, OutlastsAHandshakeThatTakesLongerThanAnAttempt) {
  const Port port;
  const Port back;
  const Server server(back.v4());
  const TcpServer slow("127.0.0.1", port.number(), [&](int fd) {
    absl::SleepFor(Seconds(7));
    Forward(fd, back.number());
  });
  const Said said = Say(Open(port.v4(), NotWaiting()));
  EXPECT_EQ(said.code, StatusCode::OK) << said.message;
}

TEST(WaitFor, ChoosesTheCallsThatWait) {
  const Port port;
  Options options = Quiet();
  options.wait_for = {"!*/redial.test.Echo/Upload"};
  const Connection connection = Open(port.v4(), options);
  PendingCall waits(connection.channel());
  const grpc::Status excluded = Call(kStyles[4], connection.channel());
  EXPECT_THAT(excluded.error_message(), HasSubstr("refused"));
  EXPECT_FALSE(GetDiagnosis(excluded).value().stopped);
  const Server server(port.v4());
  EXPECT_EQ(waits.Get().code, StatusCode::OK);
}

TEST(WaitFor, IsNamedOnceWhenACallHasBeenHeldForFiveSeconds) {
  const Port port;
  const auto log = std::make_shared<CapturedLog>();
  Options options = Quiet();
  options.log = {Log::Format::kText, std::make_shared<spdlog::logger>("test", log), {}};
  const absl::Duration began = Monotonic();
  const Connection connection = Open(port.v4(), options);
  const PendingCall first(connection.channel());
  const PendingCall second(connection.channel());
  ASSERT_TRUE(
      Eventually([&] { return log->Count("'!*/redial.test.Echo/Say' to options.wait_for") > 0; }));
  EXPECT_GE(Monotonic() - began, Seconds(5));
  connection.Close();
  EXPECT_EQ(log->Count("wait_for"), 1);
}

TEST(AbsentLoopbackServer, IsFoundByWaitForConnected) {
  const Port port;
  const Connection connection = Open(port.v4());
  auto waiting = std::async(std::launch::async, [&] {
    return connection.channel()->WaitForConnected(absl::ToChronoTime(absl::Now() + kPatience));
  });
  AwaitAttempts(connection, 3);
  const Server server(port.v4());
  EXPECT_TRUE(waiting.get());
}

}  // namespace
}  // namespace redial::test
