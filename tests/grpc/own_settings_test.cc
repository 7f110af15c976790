// What a call asked of gRPC stands, whether gRPC queues it or redial holds it.
#include <pthread.h>

#include <grpcpp/generic/generic_stub.h>

#include "support/calls.h"
#include "support/network.h"
#include "support/process.h"
#include "support/server.h"

namespace redial::test {
namespace {

using grpc::StatusCode;
using Type = Event::Type;

// The parameter says whether calls are held.
class OwnSettings : public testing::TestWithParam<bool> {
 protected:
  OwnSettings() {
    if (GetParam()) options_.on_connect = [](const auto& /*channel*/) { return absl::OkStatus(); };
  }

  Connection OpenRefused() {
    Connection connection = Open(port_.v4(), options_);
    recorder_.Await(Type::kAttemptFailed, Cause::kRefused);
    return connection;
  }

  static void ExpectUnsent(const grpc::Status& status, StatusCode code) {
    EXPECT_EQ(status.error_code(), code);
    EXPECT_THAT(status.error_message(), HasSubstr("refused: Nothing listens"));
    EXPECT_EQ(GetDiagnosis(status).value_or(Diagnosis{}).cause, Cause::kRefused);
    EXPECT_TRUE(NeverSent(status)) << status.error_message();
  }

  const Port port_;
  Recorder recorder_;
  Options options_ = recorder_.options();
};

std::string WaitForReadyConfig(bool waits) {
  return std::string(R"({"methodConfig": [{"name": [{}], "waitForReady": )") +
         (waits ? "true" : "false") + "}]}";
}

TEST_P(OwnSettings, DeadlineOfAnUnsentCallIsUnavailableUnlessItAskedToWait) {
  const Connection connection = OpenRefused();
  for (const Style style : kStyles) {
    for (const bool asks : {false, true}) {
      grpc::ClientContext context;
      if (asks) context.set_wait_for_ready(true);
      context.set_deadline(absl::ToChronoTime(absl::Now() + Milliseconds(20)));
      ExpectUnsent(Call(style, connection.channel(), {}, &context),
                   asks ? StatusCode::DEADLINE_EXCEEDED : StatusCode::UNAVAILABLE);
    }
  }
}

TEST_P(OwnSettings, CallThatAskedToWaitOutlastsTheBudget) {
  for (const bool by_config : {false, true}) {
    options_.timeout = Milliseconds(200);
    options_.service_config = by_config ? WaitForReadyConfig(true) : "";
    const Connection connection = Open(port_.v4(), options_);
    std::vector<std::future<grpc::Status>> calls;
    for (const Style style : kStyles) {
      calls.push_back(std::async(std::launch::async, [&, style] {
        grpc::ClientContext context;
        if (!by_config) context.set_wait_for_ready(true);
        return Call(style, connection.channel(), {}, &context);
      }));
      if (calls.size() == kStyles.size() / 2) recorder_.Await(Type::kGaveUp);
    }
    ASSERT_TRUE(Eventually([&] { return connection.counters().calls_waited == 6; }));
    const Server server(port_.v4());
    for (auto& call : calls) EXPECT_TRUE(call.get().ok());
  }
}

TEST_P(OwnSettings, CallThatAskedNotToWaitWaitsOnlyForTheFirstAttempt) {
  options_.timeout = absl::InfiniteDuration();
  for (const bool by_config : {false, true}) {
    options_.service_config = by_config ? WaitForReadyConfig(false) : "";
    for (const Style style : kStyles) {
      const auto call = [&] {
        grpc::ClientContext context;
        if (!by_config) context.set_wait_for_ready(false);
        return Call(style, Open(port_.v4(), options_).channel(), {}, &context);
      };
      ExpectUnsent(call(), StatusCode::UNAVAILABLE);
      const Server server(port_.v4());
      EXPECT_TRUE(call().ok());
    }
  }
}

TEST_P(OwnSettings, CallThatAskedToWaitDoesSoDespiteTheServiceConfig) {
  options_.service_config = WaitForReadyConfig(false);
  const Connection connection = OpenRefused();
  for (const Style style : kStyles) {
    grpc::ClientContext context;
    context.set_wait_for_ready(true);
    context.set_deadline(std::chrono::system_clock::now() + std::chrono::milliseconds(200));
    ExpectUnsent(Call(style, connection.channel(), {}, &context), StatusCode::DEADLINE_EXCEEDED);
  }
}

TEST_P(OwnSettings, FlagThatIsSetAfterPrepareCounts) {
  const Connection connection = OpenRefused();
  for (const bool waits : {false, true}) {
    grpc::CompletionQueue queue;
    grpc::ClientContext context;
    if (waits) context.set_deadline(absl::ToChronoTime(absl::Now() + Milliseconds(50)));
    const auto call = Echo::NewStub(connection.channel())->PrepareAsyncSay(&context, {}, &queue);
    context.set_wait_for_ready(waits);
    Response response;
    grpc::Status status;
    call->StartCall();
    call->Finish(&response, &status, &queue);
    void* tag = nullptr;
    bool ok = false;
    queue.Next(&tag, &ok);
    ExpectUnsent(status, waits ? StatusCode::DEADLINE_EXCEEDED : StatusCode::UNAVAILABLE);
  }
}

TEST_P(OwnSettings, CloseEndsEvenACallThatAskedToWait) {
  const Connection connection = OpenRefused();
  auto call = std::async(std::launch::async, [&] {
    grpc::ClientContext context;
    context.set_wait_for_ready(true);
    return Call(kStyles[0], connection.channel(), {}, &context);
  });
  ASSERT_TRUE(Eventually([&] { return connection.counters().calls_waited == 1; }));
  connection.Close();
  ExpectUnsent(call.get(), StatusCode::CANCELLED);
}

TEST_P(OwnSettings, InheritedDeadlineOrCancellationEndsAWaitingCall) {
  options_.timeout = absl::InfiniteDuration();
  const Connection downstream = OpenRefused();
  for (const bool cancels : {false, true}) {
    std::promise<grpc::Status> inner;
    ServerOptions settings;
    settings.relay = [&](grpc::ServerContext& parent) {
      inner.set_value(Call(kStyles[0], downstream.channel(), {},
                           grpc::ClientContext::FromServerContext(parent).get()));
      return grpc::Status::OK;
    };
    const Port port;
    const Server gateway(port.v4(), settings);
    const Connection upstream = OpenReady(port.v4());
    if (cancels) {
      const int64_t before = downstream.counters().calls_waited;
      const PendingCall call(upstream.channel());
      EXPECT_TRUE(Eventually([&] { return downstream.counters().calls_waited > before; }));
    } else {
      Say(upstream, {}, Milliseconds(500));
    }
    // The caller's own deadline also cancels the parent, and either may come first.
    const grpc::Status status = inner.get_future().get();
    const bool was_cancelled = cancels || status.error_code() == StatusCode::CANCELLED;
    ExpectUnsent(status, was_cancelled ? StatusCode::CANCELLED : StatusCode::UNAVAILABLE);
  }
}

TEST_P(OwnSettings, WaitingCallCanBeAbandonedWithItsQueue) {
  const Connection connection = OpenRefused();
  for (int round = 0; round < 20; ++round)
    BeginAndAbandon(connection.channel(), std::nullopt, {}, [] {});
  const Server server(port_.v4());
  EXPECT_EQ(Say(connection).code, StatusCode::OK);
  EXPECT_EQ(server.requests(), 1);
}

// The retry is queued in gRPC, which has had the call since before the break.
TEST_P(OwnSettings, RetryOfACallThatWasSentWaitsForTheOutageAndIsNotNeverSent) {
  const TempDirectory directory;
  options_.outage_timeout = Milliseconds(300);
  options_.service_config = R"({"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": 5,
      "initialBackoff": "0.01s", "maxBackoff": "0.01s", "backoffMultiplier": 1,
      "retryableStatusCodes": ["UNAVAILABLE"]}}]})";
  ServerProcess server(port_.v4(), directory.Path("journal"));
  server.Listen();
  const Connection connection = OpenReady(port_.v4(), options_);
  auto call = std::async(std::launch::async,
                         [&] { return Call(kStyles[0], connection.channel(), Blocking()); });
  ASSERT_TRUE(Eventually([&] { return !ReadFile(directory.Path("journal")).empty(); }));
  server.Kill();
  const grpc::Status status = call.get();
  EXPECT_EQ(status.error_code(), StatusCode::UNAVAILABLE);
  EXPECT_THAT(status.error_message(), AllOf(HasSubstr("refused"), HasSubstr("out of time")));
  EXPECT_FALSE(NeverSent(status));
}

TEST_P(OwnSettings, FinishedStreamCanStillBeReadAfterTheOutageHasEnded) {
  options_.outage_timeout = Milliseconds(300);
  std::optional<Server> server(std::in_place, port_.v4());
  const Connection connection = OpenReady(port_.v4(), options_);
  grpc::ClientContext context;
  const auto reader = Echo::NewStub(connection.channel())->Listen(&context, WithPayload("kept"));
  ASSERT_TRUE(server->AwaitRequests(1));
  server->Drain();
  recorder_.Await(Type::kGaveUp);
  AwaitAttempts(connection, 10);
  Response response;
  EXPECT_TRUE(reader->Read(&response));
  EXPECT_EQ(response.payload(), "kept");
  EXPECT_TRUE(reader->Finish().ok());
}

TEST_P(OwnSettings, WaitingCallKeepsItsDeadlineWithNoThreadToBeHad) {
  // gRPC leaks a few bytes for each thread of its own that it fails to start.
  const Variable unchecked("ASAN_OPTIONS", "detect_leaks=0");
  REQUIRE_OWN_NETWORK();  // for a process of its own
  const Connection connection = OpenRefused();
  ASSERT_TRUE(Eventually([] {
    return Process({"sh", "-c", "! grep -qs redial-calls /proc/$PPID/task/*/comm"}).Finish() == 0;
  }));
  pthread_attr_t usual;
  pthread_attr_t impossible;
  pthread_getattr_default_np(&usual);
  pthread_attr_init(&impossible);
  pthread_attr_setstacksize(&impossible, size_t{1} << 60);
  pthread_setattr_default_np(&impossible);
  const Said said = Say(connection, {}, Milliseconds(50));
  pthread_setattr_default_np(&usual);
  EXPECT_THAT(said.message, HasSubstr("deadline passed"));
}

INSTANTIATE_TEST_SUITE_P(Calls, OwnSettings, testing::Bool(),
                         [](const auto& held) { return held.param ? "Held" : "Queued"; });

TEST(HeldCall, InterceptorThatThrowsAfterTheWaitFailsOnlyThatCall) {
  const Port port;
  const auto throws = std::make_shared<std::atomic<bool>>(true);
  const Connection connection = Open(port.v4(), Intercepting([throws](Batch* /*batch*/) {
                                       if (throws->exchange(false))
                                         throw std::runtime_error("no token");
                                     }));
  PendingCall call(connection.channel());
  const Server server(port.v4());
  EXPECT_THAT(call.Get().message, HasSubstr("an interceptor threw"));
  EXPECT_EQ(Say(connection).code, StatusCode::OK);
  EXPECT_EQ(server.requests(), 1);
}

// Notes the method of each call, at each of its batches.
struct MethodReader : grpc::experimental::ClientInterceptorFactoryInterface {
  struct Reader : grpc::experimental::Interceptor {
    void Intercept(Batch* batch) override {
      EXPECT_THAT(call->method(), testing::AnyOf(testing::StrEq("/redial.test.Echo/Say"),
                                                 testing::StrEq("/grpc.health.v1.Health/Check")));
      batch->Proceed();
    }
    grpc::experimental::ClientRpcInfo* call = nullptr;
  };

  grpc::experimental::Interceptor* CreateClientInterceptor(
      grpc::experimental::ClientRpcInfo* call) override {
    auto* reader = new Reader;
    reader->call = call;
    return reader;
  }
};

TEST(HeldCall, MethodOutlastsTheCallersString) {
  const Port port;
  Options options = Quiet();
  options.health_service = "";
  options.interceptors = [] {
    InterceptorFactories factories;
    factories.push_back(std::make_unique<MethodReader>());
    return factories;
  };
  const Connection connection = Open(port.v4(), options);
  grpc::CompletionQueue queue;
  grpc::ClientContext context;
  std::string method = "/redial.test.Echo/Say";
  const grpc::Slice empty;
  const auto call = grpc::GenericStub(connection.channel())
                        .PrepareUnaryCall(&context, method, {&empty, 1}, &queue);
  method.replace(0, method.size(), method.size(), '?');
  grpc::ByteBuffer response;
  grpc::Status status;
  call->StartCall();
  call->Finish(&response, &status, &queue);
  const Server server(port.v4());
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  EXPECT_TRUE(status.ok()) << status.error_message();
  EXPECT_TRUE(connection.Wait().ok());
}

}  // namespace
}  // namespace redial::test
