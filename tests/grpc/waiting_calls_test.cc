#include <atomic>

#include <grpcpp/completion_queue.h>

#include "support/calls.h"
#include "support/process.h"
#include "support/server.h"

namespace redial::test {
namespace {

using grpc::StatusCode;
using Type = Event::Type;

class WaitingCall : public testing::TestWithParam<Style> {
 protected:
  // Returns once the call has had a few attempts' time in which to fail.
  std::future<Result> Begin(const Connection& connection) {
    auto call = std::async(std::launch::async, [this, channel = connection.channel()] {
      return GetParam()(*Echo::NewStub(channel), context_, WithPayload("ab"));
    });
    EXPECT_TRUE(Eventually([&] { return connection.counters().calls_waited > 0; }));
    AwaitAttempts(connection, 3);
    return call;
  }
  grpc::Status Call(const Connection& connection) {
    return GetParam()(*Echo::NewStub(connection.channel()), context_, {}).first;
  }

  const Port port_;
  grpc::ClientContext context_;
};

TEST_P(WaitingCall, GoesThroughWhenTheServerReturns) {
  Recorder recorder;
  const Connection connection = Open(port_.v4(), recorder.options());
  {
    const Server server(port_.v4());
    recorder.Await(Type::kReady);
  }
  recorder.Await(Type::kLost);
  auto call = Begin(connection);
  const Server server(port_.v6());
  const auto [status, payload] = call.get();
  EXPECT_TRUE(status.ok()) << status.error_message();
  EXPECT_EQ(payload, "ab");
}

TEST_P(WaitingCall, EndsWithTheDiagnosisWhenTheWaitDoes) {
  Options options = Quiet();
  options.timeout = Milliseconds(100);
  const grpc::Status status = Call(Open(port_.v4(), options));
  EXPECT_EQ(status.error_code(), StatusCode::UNAVAILABLE);
  EXPECT_THAT(status.error_message(), HasSubstr("refused: Nothing listens"));
}

TEST_P(WaitingCall, EndsAtItsOwnDeadline) {
  context_.set_deadline(absl::ToChronoTime(absl::Now() + Milliseconds(50)));
  EXPECT_EQ(Call(Open(port_.v4())).error_code(), StatusCode::UNAVAILABLE);
}

TEST_P(WaitingCall, HasTheDiagnosisHoweverItsDeadlineOrCancellationRaces) {
  Recorder recorder;
  Options options = recorder.options();
  TurnOffGrpcRetries(options.channel_arguments);
  const Connection connection = Open(port_.v4(), options);
  recorder.Await(Type::kAttemptFailed);
  const auto stub = Echo::NewStub(connection.channel());
  RetryPolicy policy;
  for (int round = 0; round < 90; ++round) {
    const absl::Duration limit = absl::Microseconds(1 + 100 * round);
    grpc::ClientContext context;
    std::future<void> cancelling;
    if (round % 3 == 0) context.set_deadline(absl::ToChronoTime(absl::Now() + limit));
    if (round % 3 == 1) cancelling = std::async(std::launch::async, [&] { context.TryCancel(); });
    policy.timeout = limit;
    const grpc::Status status = round % 3 != 2
                                    ? GetParam()(*stub, context, {}).first
                                    : Retry(policy, [&](Attempt& attempt) {
                                        return GetParam()(*stub, *attempt.context(), {}).first;
                                      });
    EXPECT_EQ(status.error_code(), (std::array{StatusCode::UNAVAILABLE, StatusCode::CANCELLED,
                                               StatusCode::DEADLINE_EXCEEDED}[round % 3]));
    ASSERT_THAT(status.error_message(), HasSubstr("refused: Nothing listens")) << round;
  }
}

TEST_P(WaitingCall, FailsWithoutWaitingOnceTheWaitIsOver) {
  Options options = Quiet();
  options.max_attempts = 1;
  options.backoff = {absl::Hours(1), 1, absl::Hours(1), 0};
  const Connection connection = Open(port_.v4(), options);
  ASSERT_FALSE(connection.Wait().ok());
  // The first call of an outage gets an attempt.
  EXPECT_THAT(Say(connection).message, HasSubstr("refused: Nothing listens"));
  EXPECT_THAT(Call(connection).error_message(), HasSubstr("refused: Nothing listens"));
  EXPECT_EQ(connection.counters().calls_waited, 1);
  EXPECT_EQ(connection.counters().attempts, 2);
}

TEST_P(WaitingCall, EndsWhenCancelled) {
  const Connection connection = Open(port_.v4());
  auto call = Begin(connection);
  context_.TryCancel();
  EXPECT_EQ(call.get().first.error_code(), StatusCode::CANCELLED);
  EXPECT_EQ(connection.state(), Connection::State::kConnecting);
}

TEST_P(WaitingCall, EndsIfCancelledBeforeItBegins) {
  context_.TryCancel();
  EXPECT_EQ(Call(Open(port_.v4())).error_code(), StatusCode::CANCELLED);
}

TEST_P(WaitingCall, EndsWhenTheConnectionCloses) {
  const Connection connection = Open(port_.v4());
  auto call = Begin(connection);
  connection.Close();
  EXPECT_EQ(call.get().first.error_code(), StatusCode::CANCELLED);
}

std::string StyleName(const testing::TestParamInfo<Style>& style) {
  return std::array{"Blocking",     "Queue",        "Callback",
                    "ServerStream", "ClientStream", "CallbackStream"}[style.index];
}

INSTANTIATE_TEST_SUITE_P(Every, WaitingCall, testing::ValuesIn(kStyles), StyleName);

TEST(Outage, CallsFailAfterItsTimeoutAndWorkWhenTheServerIsBack) {
  const Port port;
  Recorder recorder;
  Options options = recorder.options();
  options.timeout = absl::InfiniteDuration();
  options.outage_timeout = Seconds(1);
  ServerProcess doomed(port.v4());
  doomed.Listen();
  const Connection connection = OpenReady(port.v4(), options);
  const absl::Duration killed = Monotonic();
  doomed.Kill();
  recorder.Await(Type::kLost);
  for (int call = 0; call < 2; ++call) {
    const Said said = Say(connection);
    EXPECT_EQ(said.code, StatusCode::UNAVAILABLE);
    EXPECT_THAT(said.message, AllOf(HasSubstr("refused"), HasSubstr("Start the server")));
    EXPECT_GE(Monotonic() - killed, Seconds(1));
  }
  EXPECT_EQ(connection.state(), Connection::State::kGaveUp);
  const Server server(port.v4());
  EXPECT_EQ(recorder.Await(Type::kRecovered).connections, 2);
  EXPECT_EQ(Say(connection).code, StatusCode::OK);
}

TEST(Outage, CallsUnderWayOnADrainingServerAreNeverCut) {
  const Port port;
  Server server(port.v4());
  Recorder recorder;
  Options options = recorder.options();
  options.outage_timeout = Milliseconds(100);
  const Connection connection = OpenReady(port.v4(), options);
  PendingCall long_poll(connection.channel(), Blocking());
  grpc::ClientContext context;
  Response response;
  const auto upload = Echo::NewStub(connection.channel())->Upload(&context, &response);
  upload->Write(WithPayload("a"));
  ASSERT_TRUE(server.AwaitRequests(2));

  auto draining = std::async(std::launch::async, [&] { server.Drain(); });
  recorder.Await(Type::kGaveUp);
  connection.Close();
  EXPECT_TRUE(upload->Write(WithPayload("b")) && upload->WritesDone());
  EXPECT_TRUE(upload->Finish().ok());
  EXPECT_EQ(response.payload(), "ab");
  server.Unblock();
  EXPECT_EQ(long_poll.Get().code, StatusCode::OK);
}

TEST(Outage, CallInFlightFailsAndIsNotReplayed) {
  const Port port;
  const TempDirectory directory;
  ServerProcess doomed(port.v4(), directory.Path("journal"));
  doomed.Listen();
  const Connection connection = OpenReady(port.v4());
  const Server next(port.v6());
  PendingCall call(connection.channel(), Blocking());
  ASSERT_TRUE(Eventually([&] { return !ReadFile(directory.Path("journal")).empty(); }));
  doomed.Kill();
  const Said said = call.Get();
  EXPECT_EQ(said.code, StatusCode::UNAVAILABLE);
  EXPECT_THAT(said.message, HasSubstr("may have reached the server"));
  EXPECT_EQ(next.requests(), 0);
}

TEST(Outage, WaitingCanBeTurnedOff) {
  const Port port;
  Recorder recorder;
  Options options = recorder.options();
  options.timeout = absl::InfiniteDuration();
  options.calls_wait = false;
  const Connection connection = Open(port.v4(), options);
  recorder.Await(Type::kAttemptFailed);
  const Said said = Say(connection);
  EXPECT_EQ(said.code, StatusCode::UNAVAILABLE);
  EXPECT_THAT(said.message, HasSubstr("refused: Nothing listens"));
  const Server server(port.v4());
  ASSERT_TRUE(connection.Wait().ok());
  EXPECT_EQ(Say(connection).code, StatusCode::OK);
}

TEST(Outage, CallsAfterTheFirstSetOffNoDial) {
  const Port port;
  const TcpServer listener("127.0.0.1", port.number(), HangUp);
  Options options = Quiet();
  options.calls_wait = false;
  options.backoff = {absl::Hours(1), 1, absl::Hours(1), 0};
  const Connection connection = Open(port.v4(), options);
  for (int call = 0; call < 100; ++call) EXPECT_EQ(Say(connection).code, StatusCode::UNAVAILABLE);
  EXPECT_LT(listener.accepted(), 10U);  // the attempt, its probe, and one for the first call
}

TEST(Outage, CallThatAskedGrpcToWaitStillDoesWhenWaitingIsOff) {
  const Port port;
  Options options = Quiet();
  options.calls_wait = false;
  const Connection connection = Open(port.v4(), options);
  auto call = std::async(std::launch::async, [&] {
    grpc::ClientContext context;
    context.set_wait_for_ready(true);
    return kStyles[0](*Echo::NewStub(connection.channel()), context, {}).first;
  });
  AwaitAttempts(connection, 5);
  const Server server(port.v4());
  EXPECT_TRUE(call.get().ok());
}

TEST(Outage, CallPreparedBeforeItAndStartedInItWaits) {
  const Port port;
  Recorder recorder;
  std::optional<Server> server(std::in_place, port.v4());
  const Connection connection = OpenReady(port.v4(), recorder.options());
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  const auto call = Echo::NewStub(connection.channel())->PrepareAsyncSay(&context, {}, &queue);
  server.reset();
  recorder.Await(Type::kLost);
  Response response;
  grpc::Status status;
  call->StartCall();
  call->Finish(&response, &status, &queue);
  AwaitAttempts(connection, 3);
  server.emplace(port.v4());
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  EXPECT_TRUE(status.ok()) << status.error_message();
}

TEST(Outage, WaitingCallKeepsSupervisionAliveByItself) {
  const Port port;
  PendingCall call(Open(port.v4()).channel());
  const Server server(port.v4());
  EXPECT_EQ(call.Get().code, StatusCode::OK);
}

TEST(Close, FailsLaterCallsOnAConnectedChannel) {
  const Port port;
  const Server server(port.v4());
  const Connection connection = OpenReady(port.v4());
  connection.Close();
  EXPECT_EQ(Say(connection).code, StatusCode::CANCELLED);
  EXPECT_EQ(server.requests(), 0);
}

// Stamps each call with the present value of `token`, and reads the request as a logger would.
class Stamper : public grpc::experimental::ClientInterceptorFactoryInterface {
 public:
  explicit Stamper(const std::atomic<int>* token) : token_(token) {}

  grpc::experimental::Interceptor* CreateClientInterceptor(
      grpc::experimental::ClientRpcInfo* /*call*/) override {
    struct Stamp : grpc::experimental::Interceptor {
      explicit Stamp(const std::atomic<int>* token) : token(token) {}
      void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
        using Hook = grpc::experimental::InterceptionHookPoints;
        if (batch->QueryInterceptionHookPoint(Hook::PRE_SEND_MESSAGE)) {
          const auto* request = static_cast<const Request*>(batch->GetSendMessage());
          batch->GetSendInitialMetadata()->emplace("token",
                                                   request->payload() + std::to_string(*token));
        }
        batch->Proceed();
      }
      const std::atomic<int>* token;
    };
    return new Stamp(token_);
  }

 private:
  const std::atomic<int>* token_;
};

TEST(UsersCode, InterceptorsRunAfterTheWait) {
  const Port port;
  std::atomic<int> token = 1;
  Options options = Quiet();
  options.interceptors = [&] {
    InterceptorFactories factories;
    factories.push_back(std::make_unique<Stamper>(&token));
    return factories;
  };
  const Connection connection = Open(port.v4(), options);
  PendingCall call(connection.channel(), WithPayload("v"));
  token = 2;
  const Server server(port.v4());
  EXPECT_EQ(call.Get().response.token(), "v2");
}

TEST(UsersCode, ServiceConfigAppliesWhileWaitingAndOnceConnected) {
  const Port port;
  Options options = Quiet();
  options.service_config = R"({"methodConfig": [
    {"name": [{"service": "redial.test.Echo", "method": null}], "timeout": "0.05s"}]})";
  const Connection connection = Open(port.v4(), options);
  EXPECT_THAT(Say(connection).message, HasSubstr("deadline passed waiting"));
  const Server server(port.v4());
  ASSERT_TRUE(connection.Wait().ok());
  EXPECT_EQ(Say(connection, Blocking()).code, StatusCode::DEADLINE_EXCEEDED);
}

}  // namespace
}  // namespace redial::test
