// Waits on a closed port. No RPC is made, so these also run under ThreadSanitizer.
#include <sys/wait.h>

#include <future>

#include "support/testing.h"

namespace redial::test {
namespace {

using State = Connection::State;

TEST(Wait, TimeoutGivesUnavailableWithTheDiagnosis) {
  const Port port;
  Options options = Quiet();
  options.timeout = Milliseconds(100);
  const absl::Status status = Connect(port.v4(), options).status();
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_THAT(Message(status), HasSubstr("refused: Nothing listens on " + port.v4()));
  const Diagnosis diagnosis = GetDiagnosis(status).value();
  EXPECT_EQ(diagnosis.cause, Cause::kRefused);
  EXPECT_EQ(diagnosis.stopped, StopReason::kTimeout);
  EXPECT_GE(diagnosis.elapsed, options.timeout);
  EXPECT_EQ(diagnosis.addresses.front().address, port.v4());
  EXPECT_EQ(diagnosis.addresses.back().address, port.v6());
}

TEST(Wait, AttemptLimitEndsItAndDiallingGoesOn) {
  const Port port;
  Options options = Quiet();
  options.timeout = absl::InfiniteDuration();
  options.max_attempts = 4;
  const Diagnosis diagnosis = GetDiagnosis(Connect(port.v4(), options).status()).value();
  EXPECT_EQ(diagnosis.attempts, 4);
  EXPECT_EQ(diagnosis.stopped, StopReason::kAttemptLimit);

  const Connection connection = Open(port.v4(), options);
  EXPECT_TRUE(absl::IsUnavailable(connection.Wait()));
  EXPECT_EQ(connection.state(), State::kGaveUp);
  EXPECT_TRUE(Eventually([&] { return connection.counters().attempts > 4; }));
  EXPECT_EQ(GetDiagnosis(connection.Wait()).value().attempts, 4);
}

TEST(Wait, OwnLimitEndsItWithoutGivingUp) {
  const Port port;
  const Connection connection = Open(port.v4());
  EXPECT_TRUE(absl::IsDeadlineExceeded(connection.Wait(Milliseconds(10))));
  EXPECT_EQ(connection.state(), State::kConnecting);
}

TEST(Close, EndsAnInfiniteWait) {
  const Port port;
  Recorder recorder;
  Options options = recorder.options();
  options.timeout = absl::InfiniteDuration();
  options.backoff = {absl::Hours(1), 1, absl::Hours(1), 0};
  const Connection connection = Open(port.v4(), options);
  auto wait = std::async(std::launch::async, [&] { return connection.Wait(); });
  recorder.Await(Event::Type::kAttemptFailed);
  connection.Close();
  EXPECT_TRUE(absl::IsCancelled(wait.get()));
  EXPECT_TRUE(absl::IsCancelled(connection.Wait()));
  EXPECT_EQ(connection.state(), State::kClosed);
}

TEST(Close, WorksFromItsOwnCallbackAsDoesRelease) {
  const Port port;
  for (const bool close : {true, false}) {
    const auto handle = std::make_shared<std::promise<Connection>>();
    const auto done = std::make_shared<std::promise<State>>();
    Options options = Quiet();
    options.backoff = {absl::Hours(1), 1, absl::Hours(1), 0};
    options.on_event =
        [close, done,
         opened = std::make_shared<std::future<Connection>>(handle->get_future())](const Event&) {
          const Connection connection = opened->get();
          if (close) connection.Close();
          done->set_value(connection.state());
        };
    handle->set_value(Open(port.v4(), options));
    EXPECT_EQ(done->get_future().get(), close ? State::kClosed : State::kConnecting);
  }
}

TEST(Close, RacesWithEverythingElse) {
  const Port port;
  for (int round = 0; round < 100; ++round) {
    const Recorder recorder;
    const Connection connection = Open(port.v4(), recorder.options());
    auto wait = std::async(std::launch::async, [=] { return connection.Wait(); });
    auto read = std::async(std::launch::async, [=] { return connection.diagnosis(); });
    auto close = std::async(std::launch::async, [=] { connection.Close(); });
    connection.Close();
    ASSERT_TRUE(absl::IsCancelled(wait.get()));
    ASSERT_EQ(read.get().target, port.v4());
  }
}

TEST(Release, EndsSupervision) {
  const Port port;
  auto token = std::make_shared<int>();
  const std::weak_ptr<int> alive = token;
  {
    Options options = Quiet();
    options.interceptors = [token = std::move(token)] { return InterceptorFactories(); };
    Open(port.v4(), options);
  }
  EXPECT_TRUE(Eventually([&] { return alive.expired(); }));
}

TEST(Loop, ConnectionsShareTheirThreads) {
  const Port port;
  std::vector<Connection> connections = {Open(port.v4())};
  const auto before = CountThreads();
  for (int n = 0; n < 200; ++n) connections.push_back(Open(port.v4()));
  EXPECT_LT(CountThreads(), before + 20);
}

TEST(Fork, ChildIsToldThatItCannotConnect) {
  const Port port;
  const Connection connection = Open(port.v4());
  const pid_t child = fork();
  if (child == 0) {
    const bool told = absl::IsFailedPrecondition(connection.Wait()) &&
                      absl::IsFailedPrecondition(Connection::Open(port.v4()).status());
    connection.Close();
    _exit(told ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace redial::test
