#include <atomic>

#include <grpcpp/completion_queue.h>

#include "support/calls.h"
#include "support/process.h"
#include "support/server.h"

namespace redial::test {
namespace {

using grpc::StatusCode;
using Type = Event::Type;

// Each makes one call with the payload "ab", and gives its status and the payload that came back.
using Result = std::pair<grpc::Status, std::string>;
using Style = Result (*)(Echo::Stub&, grpc::ClientContext&);

Result BlockingUnary(Echo::Stub& stub, grpc::ClientContext& context) {
  Response response;
  const grpc::Status status = stub.Say(&context, WithPayload("ab"), &response);
  return {status, response.payload()};
}

Result QueueUnary(Echo::Stub& stub, grpc::ClientContext& context) {
  grpc::CompletionQueue queue;
  Response response;
  grpc::Status status;
  const auto call = stub.AsyncSay(&context, WithPayload("ab"), &queue);
  call->Finish(&response, &status, &queue);
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  return {status, response.payload()};
}

Result CallbackUnary(Echo::Stub& stub, grpc::ClientContext& context) {
  const Request request = WithPayload("ab");
  Response response;
  const auto done = std::make_shared<std::promise<grpc::Status>>();
  stub.async()->Say(&context, &request, &response,
                    [done](const grpc::Status& status) { done->set_value(status); });
  const grpc::Status status = done->get_future().get();
  return {status, response.payload()};
}

Result ServerStream(Echo::Stub& stub, grpc::ClientContext& context) {
  const auto reader = stub.Listen(&context, WithPayload("ab"));
  std::string payload;
  for (Response response; reader->Read(&response);) payload += response.payload();
  return {reader->Finish(), payload};
}

Result ClientStream(Echo::Stub& stub, grpc::ClientContext& context) {
  Response response;
  const auto writer = stub.Upload(&context, &response);
  if (writer->Write(WithPayload("a")) && writer->Write(WithPayload("b"))) writer->WritesDone();
  const grpc::Status status = writer->Finish();
  return {status, response.payload()};
}

// Several batches are outstanding at once here.
Result CallbackStream(Echo::Stub& stub, grpc::ClientContext& context) {
  struct Reactor : grpc::ClientBidiReactor<Request, Response> {
    void OnDone(const grpc::Status& status) override {
      std::promise(std::move(done)).set_value(status);
    }
    std::promise<grpc::Status> done;
  } reactor;
  std::future<grpc::Status> done = reactor.done.get_future();
  const Request request = WithPayload("ab");
  Response response;
  stub.async()->Chat(&context, &reactor);
  reactor.StartWrite(&request);
  reactor.StartWritesDone();
  reactor.StartRead(&response);
  reactor.StartCall();
  const grpc::Status status = done.get();
  return {status, response.payload()};
}

class WaitingCall : public testing::TestWithParam<Style> {
 protected:
  // Returns once the call has had a few attempts' time in which to fail.
  std::future<Result> Begin(const Connection& connection) {
    auto call = std::async(std::launch::async, [this, channel = connection.channel()] {
      return GetParam()(*Echo::NewStub(channel), context_);
    });
    const int64_t attempts = connection.counters().attempts;
    EXPECT_TRUE(Eventually([&] { return connection.counters().attempts > attempts + 3; }));
    return call;
  }
  grpc::Status Call(const Connection& connection) {
    return GetParam()(*Echo::NewStub(connection.channel()), context_).first;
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
  EXPECT_EQ(Call(Open(port_.v4())).error_code(), StatusCode::DEADLINE_EXCEEDED);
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

INSTANTIATE_TEST_SUITE_P(Every, WaitingCall,
                         testing::Values(BlockingUnary, QueueUnary, CallbackUnary, ServerStream,
                                         ClientStream, CallbackStream),
                         StyleName);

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
  EXPECT_EQ(call.Get().code, StatusCode::UNAVAILABLE);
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
    {"name": [{"service": "redial.test.Echo"}], "timeout": "0.05s"}]})";
  const Connection connection = Open(port.v4(), options);
  EXPECT_EQ(Say(connection).code, StatusCode::DEADLINE_EXCEEDED);
  const Server server(port.v4());
  ASSERT_TRUE(connection.Wait().ok());
  EXPECT_EQ(Say(connection, Blocking()).code, StatusCode::DEADLINE_EXCEEDED);
}

}  // namespace
}  // namespace redial::test
