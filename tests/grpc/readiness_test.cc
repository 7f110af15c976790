// on_connect, follow_health, reconnect and the counters.
#include <sys/socket.h>

#include <atomic>

#include "support/calls.h"
#include "support/process.h"
#include "support/server.h"

namespace redial::test {
namespace {

using grpc::StatusCode;
using State = Connection::State;
using Type = Event::Type;

Request WithId(uint64_t id) {
  Request request;
  request.set_id(id);
  return request;
}

TEST(OnConnect, ReachesEachServerBeforeAnyWaitingCall) {
  const Port port;
  Recorder recorder;
  Options options = recorder.options();
  options.on_connect = [](const std::shared_ptr<grpc::Channel>& channel) {
    return Say(*Echo::NewStub(channel), WithId(1)).code == StatusCode::OK
               ? absl::OkStatus()
               : absl::UnavailableError("not registered");
  };
  const Connection connection = Open(port.v4(), options);
  for (int restart = 1; restart <= 3; ++restart) {
    std::vector<uint64_t> arrivals;
    ServerOptions settings;
    settings.on_request = [&](uint64_t id) { arrivals.push_back(id); };
    PendingCall call(connection.channel(), WithId(2));
    {
      const Server server(port.v4(), settings);
      EXPECT_EQ(call.Get().code, StatusCode::OK);
      EXPECT_EQ(connection.counters().connections, restart);
    }
    EXPECT_THAT(arrivals, ElementsAre(1, 2));
    recorder.Await(Type::kLost);
  }
}

// Some of these calls begin in the instant in which a connection ends.
TEST(OnConnect, IsOvertakenByNoCallWhenTheServerIsBackAtOnce) {
  constexpr uint64_t kRegistration = 1;
  const Port port;
  Options options = Quiet();
  options.on_connect = [](const std::shared_ptr<grpc::Channel>& channel) {
    return Say(*Echo::NewStub(channel), WithId(kRegistration)).code == StatusCode::OK
               ? absl::OkStatus()
               : absl::UnavailableError("not registered");
  };
  const Connection connection = Open(port.v4(), options);
  std::vector<std::future<void>> callers(3);
  for (std::future<void>& caller : callers) {
    caller = std::async(std::launch::async, [&] {
      while (connection.state() != State::kClosed) Say(connection, WithId(kRegistration + 1));
    });
  }
  std::atomic<int> early_calls = 0;
  for (int restart = 0; restart < 60; ++restart) {
    std::atomic<bool> is_registered = false;
    ServerOptions settings;
    settings.on_request = [&](uint64_t id) {
      if (id == kRegistration) is_registered = true;
      if (!is_registered) ++early_calls;
    };
    Server server(port.v4(), settings);
    EXPECT_TRUE(server.AwaitRequests(10));
    if (restart % 2 == 0) server.Drain();
  }
  connection.Close();
  EXPECT_EQ(early_calls, 0);
}

TEST(OnConnect, FailureOrExceptionHoldsCallsAndIsTriedAgain) {
  const Port port;
  const Server server(port.v4());
  Recorder recorder;
  Options options = recorder.options();
  std::promise<void> third_may_return;
  options.on_connect = [runs = std::make_shared<int>(),
                        go = third_may_return.get_future().share()](const auto& /*channel*/) {
    if (++*runs == 1) return absl::PermissionDeniedError("rank\n7 is taken");
    if (*runs == 2) throw 7;  // not even an exception
    go.wait();
    return absl::OkStatus();
  };
  const Connection connection = Open(port.v4(), options);
  PendingCall call(connection.channel());
  EXPECT_THAT(recorder.Await(Type::kAttemptFailed, Cause::kOnConnectFailed).hint,
              HasSubstr("PERMISSION_DENIED: rank\\n7 is taken"));
  ASSERT_TRUE(Eventually([&] { return connection.counters().attempts == 3; }));
  EXPECT_TRUE(absl::IsDeadlineExceeded(connection.Wait(absl::ZeroDuration())));
  EXPECT_EQ(server.requests(), 0);
  third_may_return.set_value();
  EXPECT_EQ(call.Get().code, StatusCode::OK);
}

TEST(OnConnect, ItsOwnCallsNeverWait) {
  const Port port;
  std::optional<Server> server(std::in_place, port.v4());
  const auto result = std::make_shared<std::promise<Said>>();
  Options options = Quiet();
  options.timeout = absl::InfiniteDuration();
  options.on_connect = [&server, result](const std::shared_ptr<grpc::Channel>& channel) {
    server.reset();
    Eventually([&] { return channel->GetState(false) != GRPC_CHANNEL_READY; });
    result->set_value(Say(*Echo::NewStub(channel)));
    return absl::OkStatus();
  };
  const Connection connection = Open(port.v4(), options);
  EXPECT_EQ(result->get_future().get().code, StatusCode::UNAVAILABLE);
  EXPECT_NE(connection.state(), State::kReady);
}

// With the health service's Watch, and without.
class FollowHealth : public testing::TestWithParam<bool> {};

TEST_P(FollowHealth, NotServingIsAnOutageAndServingAgainANewConnection) {
  const Port port;
  ServerOptions settings;
  settings.health = GetParam();
  settings.health_without_watch = !GetParam();
  Server server(port.v4(), settings);
  Recorder recorder;
  Options options = recorder.options();
  options.health_service = "";
  options.follow_health = true;
  const auto registrations = std::make_shared<std::atomic<int>>();
  options.on_connect = [registrations](const auto& /*channel*/) {
    ++*registrations;
    return absl::OkStatus();
  };
  const Connection connection = OpenReady(port.v4(), options);
  for (int outage = 1; outage <= 2; ++outage) {
    server.SetServing("", false);
    recorder.Await(Type::kLost, Cause::kNotServing);
    PendingCall call(connection.channel());
    AwaitAttempts(connection, 1);
    EXPECT_FALSE(call.done());
    server.SetServing("", true);
    EXPECT_EQ(call.Get().code, StatusCode::OK);
    EXPECT_EQ(connection.counters().connections, 1 + outage);
    EXPECT_EQ(connection.counters().outages, outage);
    EXPECT_EQ(*registrations, 1 + outage);
  }
  server.Drain();  // the watch must not hold it up
}

INSTANTIATE_TEST_SUITE_P(By, FollowHealth, testing::Bool(),
                         [](const auto& watch) { return watch.param ? "Watching" : "Polling"; });

TEST(NoReconnect, AnyEndOfTheFirstConnectionIsFinal) {
  for (const bool graceful : {true, false}) {
    const Port front;
    const Port back;
    Recorder recorder;
    Options options = recorder.options();
    options.reconnect = false;
    const Connection connection = Open(front.v4(), options);
    recorder.Await(Type::kAttemptFailed);  // the first wait is as usual
    ServerProcess server(back.v4());
    server.Listen();
    const TcpServer counter("127.0.0.1", front.number(),
                            [&](int fd) { Forward(fd, back.number()); });
    ASSERT_EQ(Say(connection).code, StatusCode::OK);
    const size_t dials = counter.accepted();
    graceful ? server.WriteLine("drain") : server.Kill();
    recorder.Await(Type::kGaveUp);
    EXPECT_EQ(connection.state(), State::kGaveUp);
    EXPECT_EQ(GetDiagnosis(connection.Wait())->stopped, StopReason::kLost);
    const Said said = Say(connection);
    EXPECT_EQ(said.code, StatusCode::UNAVAILABLE);
    EXPECT_THAT(said.message, HasSubstr("reconnect is off"));
    EXPECT_EQ(counter.accepted(), dials);
  }
}

// The connection is made, answers a call and ends, all while redial's own thread gets no turn.
// `make_calls` may make further calls before the connection ends.
Connection OpenForOneCallUnwatched(const Port& front, const Options& options,
                                   const std::function<void(const Connection&)>& make_calls = {}) {
  const Port back;
  const Server server(back.v4());
  std::promise<void> greeted;
  std::mutex paused;
  std::unique_lock pause(paused);
  std::once_flag once;
  std::optional<TcpServer> relay(std::in_place, "127.0.0.1", front.number(), [&](int fd) {
    char first = 0;
    recv(fd, &first, 1, MSG_PEEK);
    std::call_once(once, [&] { greeted.set_value(); });
    { const std::lock_guard resumed(paused); }
    Forward(fd, back.number());
  });
  Connection connection = Open(front.v4(), options);
  greeted.get_future().wait();
  const StalledLoop stalled;
  pause.unlock();
  EXPECT_EQ(Say(connection).code, StatusCode::OK);
  if (make_calls) make_calls(connection);
  relay.reset();
  EXPECT_TRUE(
      Eventually([&] { return connection.channel()->GetState(false) != GRPC_CHANNEL_READY; }));
  return connection;
}

TEST(NoReconnect, ConnectionThatEndsBeforeItIsSeenIsFinalToo) {
  const Port port;
  Recorder recorder;
  Options options = recorder.options();
  options.reconnect = false;
  const Connection connection = OpenForOneCallUnwatched(port, options);
  recorder.Await(Type::kGaveUp);
  EXPECT_EQ(connection.diagnosis().stopped, StopReason::kLost);
}

TEST(Counters, CountAConnectionThatEndsBeforeItIsSeen) {
  const Port port;
  Recorder recorder;
  const Connection connection = OpenForOneCallUnwatched(port, recorder.options());
  EXPECT_EQ(recorder.Await(Type::kReady).address, port.v4());
  recorder.Await(Type::kLost, Cause::kRefused);
  EXPECT_EQ(connection.counters().connections, 1);
  EXPECT_EQ(connection.counters().outages, 1);
}

void MakeCallThatIsTooLarge(const Connection& connection) {
  EXPECT_EQ(Say(connection, WithPayload(std::string(2000, 'w'))).code,
            StatusCode::RESOURCE_EXHAUSTED);
}

TEST(Events, CallThatFailsBeforeItsConnectionIsSeenIsLoggedAfterReady) {
  const Port port;
  Recorder recorder;
  Options options = recorder.options();
  options.max_receive_message_bytes = 1000;
  const Connection connection = OpenForOneCallUnwatched(port, options, MakeCallThatIsTooLarge);
  EXPECT_EQ(recorder.Await(Type::kCallFailed, Cause::kTooLarge).connections, 1);
  EXPECT_EQ(recorder.types().front(), Type::kReady);
}

TEST(Events, CallThatFailsBeforeItsConnectionIsSeenIsLoggedThoughItIsClosedAtOnce) {
  const Port port;
  Recorder recorder;
  Options options = recorder.options();
  options.max_receive_message_bytes = 1000;
  OpenForOneCallUnwatched(port, options, MakeCallThatIsTooLarge).Close();
  EXPECT_THAT(recorder.types(), testing::Contains(Type::kCallFailed));
}

TEST(Counters, TellOfOutagesAndOfCallsThatWaited) {
  const Port port;
  Recorder recorder;
  std::optional<Server> server(std::in_place, port.v4());
  const Connection connection = OpenReady(port.v4(), recorder.options());
  Say(connection);
  EXPECT_EQ(connection.counters().downtime, absl::ZeroDuration());
  server.reset();
  recorder.Await(Type::kLost);
  Say(connection, {}, Milliseconds(200));
  EXPECT_GE(connection.counters().downtime, Milliseconds(200));
  PendingCall call(connection.channel());
  server.emplace(port.v4());
  call.Get();
  const Connection::Counters counters = connection.counters();
  EXPECT_THAT((std::array{counters.connections, counters.outages, counters.calls_waited,
                          counters.calls_failed_waiting}),
              ElementsAre(2, 1, 2, 1));
  EXPECT_EQ(connection.counters().downtime, counters.downtime);
}

TEST(Counters, ConnectionIsCountedBeforeAWaitingCallReachesIt) {
  const Port port;
  Options options = Quiet();
  options.health_service = "not yet registered";  // so it is not ready, though calls go through
  const Connection connection = Open(port.v4(), options);
  PendingCall call(connection.channel());
  int64_t counted = 0;
  ServerOptions settings;
  settings.health = true;
  settings.on_request = [&](uint64_t /*id*/) { counted = connection.counters().connections; };
  const Server server(port.v4(), settings);
  call.Get();
  EXPECT_EQ(counted, 1);
}

}  // namespace
}  // namespace redial::test
