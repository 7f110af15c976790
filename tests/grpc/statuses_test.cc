// Who wrote a status, and what GetDiagnosis and NeverSent make of it.
#include <absl/strings/match.h>
#include <absl/time/clock.h>
#include <grpcpp/create_channel.h>

#include "support/calls.h"
#include "support/process.h"
#include "support/server.h"

namespace redial::test {
namespace {

using grpc::StatusCode;

grpc::Status NeverSentStatus() {
  const Port closed;
  Options options = Quiet();
  options.calls_wait = false;
  return Call(kStyles[0], Open(closed.v4(), options).channel());
}

// With the loop stalled, a status that waited for redial would never come.
TEST(Status, FromTheServerIsNeitherChangedNorDelayedWhateverItSays) {
  const Port port;
  const Connection connection = Open(port.v4());
  PendingCall waited(connection.channel(), Failing(StatusCode::UNAVAILABLE, "Socket closed"));
  const Server server(port.v4());
  EXPECT_EQ(waited.Get().message, "Socket closed");
  ASSERT_TRUE(connection.Wait().ok());
  const std::string redials = NeverSentStatus().error_message();
  const StalledLoop stalled;
  for (const std::string& text : std::vector<std::string>{
           "failed to connect to all addresses", "ipv4:255.255.255.255:50051", "endpoint",
           "Connection reset", "Socket closed", "GOAWAY received", "keepalive watchdog timeout",
           "Deadline Exceeded", "Cancelled", "grpc_socket_mutator failed.",
           "redial ended this call while it waited", redials}) {
    for (int code = StatusCode::CANCELLED; code <= StatusCode::UNAUTHENTICATED; ++code) {
      const grpc::Status status = Call(kStyles[code % kStyles.size()], connection.channel(),
                                       Failing(StatusCode(code), text));
      ASSERT_EQ(std::tuple(status.error_code(), status.error_message(), status.error_details()),
                std::tuple(code, text, ""));
      ASSERT_FALSE(NeverSent(status) || GetDiagnosis(status));
    }
  }
}

// The server has sent its GOAWAY, and the socket is still open.
std::string MessageFromADrainingServer(StatusCode code, const std::string& text) {
  const Port port;
  Server server(port.v4());
  Recorder recorder;
  const Connection connection = OpenReady(port.v4(), recorder.options());
  grpc::ClientContext context;
  Response response;
  const auto keeps_it_open = Echo::NewStub(connection.channel())->Upload(&context, &response);
  keeps_it_open->Write(Request());
  Request request = Failing(code, text);
  request.set_block(true);
  PendingCall call(connection.channel(), request);
  EXPECT_TRUE(server.AwaitRequests(2));
  auto draining = std::async(std::launch::async, [&] { server.Drain(); });
  recorder.Await(Event::Type::kLost);
  server.Unblock();
  std::string message = call.Get().message;
  EXPECT_TRUE(keeps_it_open->WritesDone() && keeps_it_open->Finish().ok());
  return message;
}

TEST(Status, FromADrainingServerIsLeftAlone) {
  for (const char* text : {"failed to connect to all addresses", "model endpoint missing",
                           "the GOAWAY flag is unset", "Too many pings", "Cancelling all calls"}) {
    for (const StatusCode code : {StatusCode::UNAVAILABLE, StatusCode::INTERNAL})
      EXPECT_EQ(MessageFromADrainingServer(code, text), text);
  }
}

TEST(NeverSent, IsNotTrueOfRedialsOwnStatusFromAGateway) {
  grpc::Status inner = NeverSentStatus();
  ASSERT_TRUE(NeverSent(inner));
  ServerOptions settings;
  settings.relay = [&](grpc::ServerContext& /*context*/) { return inner; };
  const Port port;
  const Connection connection = Open(port.v4());
  auto waited =
      std::async(std::launch::async, [&] { return Call(kStyles[0], connection.channel()); });
  ASSERT_TRUE(Eventually([&] { return connection.counters().calls_waited == 1; }));
  const Server gateway(port.v4(), settings);
  for (const grpc::Status& outer : {waited.get(), Call(kStyles[1], connection.channel())}) {
    EXPECT_EQ(outer.error_code(), inner.error_code());
    EXPECT_EQ(outer.error_message(), inner.error_message());
    EXPECT_FALSE(NeverSent(outer));
    EXPECT_FALSE(GetDiagnosis(outer));
  }
}

TEST(NeverSent, IsNotTrueOfAnotherProcesssStatus) {
  const grpc::Status ours = NeverSentStatus();
  std::string theirs = ours.error_details();
  theirs[theirs.find(",true,") - 1] ^= 1;  // the last digit of the process's number
  const grpc::Status relayed(ours.error_code(), ours.error_message(), theirs);
  EXPECT_FALSE(NeverSent(relayed) || GetDiagnosis(relayed));
  EXPECT_FALSE(NeverSent(grpc::Status::OK) || GetDiagnosis(grpc::Status::OK));
}

TEST(NeverSent, IsNotTrueOfACallThatBrokeUnderWay) {
  const Port port;
  const TempDirectory directory;
  ServerProcess server(port.v4(), directory.Path("journal"));
  const Connection connection = Open(port.v4());
  auto call = std::async(std::launch::async,
                         [&] { return Call(kStyles[0], connection.channel(), Blocking()); });
  ASSERT_TRUE(Eventually([&] { return connection.counters().calls_waited == 1; }));
  server.Listen();
  ASSERT_TRUE(Eventually([&] { return !ReadFile(directory.Path("journal")).empty(); }));
  server.Kill();
  const grpc::Status status = call.get();
  EXPECT_EQ(GetDiagnosis(status).value().cause, Cause::kClosedByPeer);
  EXPECT_FALSE(NeverSent(status));
}

TEST(NeverSent, IsTrueWhileHandshakesFailOrHang) {
  for (const TcpServer::Handler& handler :
       {TcpServer::Handler(HangUp), TcpServer::Handler(StaySilent)}) {
    const Port port;
    const TcpServer other("127.0.0.1", port.number(), handler);
    Recorder recorder;
    Options options = recorder.options();
    options.backoff = {absl::Hours(1), 1, absl::Hours(1), 0};
    const Connection connection = Open(port.v4(), options);
    recorder.Await(Event::Type::kAttemptFailed);
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + Milliseconds(100)));
    const grpc::Status status = Call(kStyles[0], connection.channel(), {}, &context);
    EXPECT_EQ(status.error_code(), StatusCode::UNAVAILABLE);
    EXPECT_TRUE(NeverSent(status)) << status.error_message();
  }
}

TEST(NeverSent, IsTrueBehindAProxy) {
  const Port port;
  const TcpServer proxy("127.0.0.1", port.number(), Answer("HTTP/1.1 503 No\r\n\r\n"));
  const Variable setting("https_proxy", "http://" + port.v4());
  Options options = Quiet();
  options.timeout = Milliseconds(300);
  const grpc::Status status = Call(kStyles[0], Open("hub.test:1", options).channel());
  EXPECT_EQ(GetDiagnosis(status).value().cause, Cause::kNoBackend);
  EXPECT_TRUE(NeverSent(status));
}

TEST(NeverSent, OfRetryHoldsForEveryAttempt) {
  RetryPolicy policy;
  policy.max_attempts = 2;
  policy.backoff = Backoff::Local();
  const grpc::Status unsent = NeverSentStatus();
  for (const bool first_was_sent : {false, true}) {
    const grpc::Status status = Retry(policy, [&](Attempt& attempt) {
      return first_was_sent && attempt.number() == 1 ? grpc::Status(StatusCode::UNAVAILABLE, "")
                                                     : unsent;
    });
    EXPECT_EQ(NeverSent(status), !first_was_sent);
    EXPECT_EQ(GetDiagnosis(status).value().cause, Cause::kRefused);
  }
}

TEST(Status, OfATargetWithManyAddressesStillFitsThroughAGateway) {
  const Port closed;
  std::string target = "ipv4:";
  for (int n = 1; n < 250; ++n) target += closed.On("127.0.9." + std::to_string(n)) + ",";
  Options options = Quiet();
  options.calls_wait = false;
  grpc::Status inner = Call(kStyles[0], Open(target, options).channel());
  EXPECT_THAT(GetDiagnosis(inner).value().addresses, Not(IsEmpty()));
  ServerOptions settings;
  settings.relay = [&](grpc::ServerContext& /*context*/) { return inner; };
  const Port port;
  const Server gateway(port.v4(), settings);
  EXPECT_EQ(Call(kStyles[0], grpc::CreateChannel(port.v4(), grpc::InsecureChannelCredentials()))
                .error_message(),
            inner.error_message());
}

// A GOAWAY refuses a stream that has written, and the program writes on. The server says nothing
// until the end, because an early word can crash gRPC as it sends such a stream again.
Result WriteOnAfterARefusal(bool server_returns) {
  using namespace std::string_literals;  // NOLINT(google-build-using-namespace)
  const Port port;
  std::promise<void> written;
  std::optional<TcpServer> front(
      std::in_place, "127.0.0.1", port.number(),
      [&, first = std::make_shared<std::atomic<bool>>(true)](int fd) {
        if (!first->exchange(false)) return;
        Send(fd, "\0\0\0\4\0\0\0\0\0"s);  // SETTINGS
        written.get_future().wait();
        Send(fd, "\0\0\x08\7\0\0\0\0\0"s + std::string(8, '\0'));  // GOAWAY: it has taken no stream
        StaySilent(fd);
      });
  Recorder recorder;
  const Connection connection = OpenReady(port.v4(), recorder.options());
  grpc::ClientContext context;
  context.set_wait_for_ready(true);
  context.set_deadline(absl::ToChronoTime(absl::Now() + kPatience));
  Response response;
  const auto writer = Echo::NewStub(connection.channel())->Upload(&context, &response);
  auto heard = std::async(std::launch::async, [&] { writer->WaitForInitialMetadata(); });
  for (const char* payload : {"a", "b", "c"}) EXPECT_TRUE(writer->Write(WithPayload(payload)));
  written.set_value();
  recorder.Await(Event::Type::kLost);
  front.reset();
  auto rest = std::async(std::launch::async, [&] {
    return writer->Write(WithPayload("d")) && writer->Write(WithPayload("e")) &&
           writer->WritesDone();
  });
  std::optional<Server> server;
  if (server_returns) server.emplace(port.v4());
  rest.wait();
  heard.wait();
  const grpc::Status status = writer->Finish();
  return {status, response.payload()};
}

// On a plain channel with wait_for_ready, gRPC can drop the message that is written meanwhile.
TEST(Status, IsNeverOkForAStreamThatHasLostAMessage) {
  const auto [status, all] = WriteOnAfterARefusal(/*server_returns=*/true);
  EXPECT_EQ(status.error_code(),
            all == "abcde" && status.ok() ? StatusCode::OK : StatusCode::UNAVAILABLE)
      << all;
}

TEST(Status, ComesWithoutWaitingForAStreamThatCouldLoseAMessage) {
  const grpc::Status status = WriteOnAfterARefusal(/*server_returns=*/false).first;
  EXPECT_EQ(status.error_code(), StatusCode::UNAVAILABLE);
  EXPECT_THAT(status.error_message(), HasSubstr("Stream removed"));
  EXPECT_FALSE(NeverSent(status));
}

// gRPC fails the write, and then sends the stream again by itself, to wait for the rest.
TEST(Status, ComesForAStreamThatWasRefusedBeforeItsWriteFailed) {
  using namespace std::string_literals;  // NOLINT(google-build-using-namespace)
  const Port back;
  const Server server(back.v4());
  for (const bool server_returns : {true, false}) {
    const Port port;
    std::atomic<int> accepted = 0;
    std::promise<void> begun;
    const TcpServer front("127.0.0.1", port.number(), [&](int fd) {
      if (accepted++ > 0) return server_returns ? Forward(fd, back.number()) : void();
      Send(fd, "\0\0\0\4\0\0\0\0\0"s);  // SETTINGS
      begun.get_future().wait();
      Send(fd, "\0\0\x08\7\0\0\0\0\0"s + std::string(8, '\0'));  // GOAWAY: it has taken no stream
      StaySilent(fd);
    });
    const Connection connection = OpenReady(port.v4());
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + kPatience));
    Response response;
    const auto writer = Echo::NewStub(connection.channel())->Upload(&context, &response);
    begun.set_value();
    ASSERT_TRUE(Eventually([&] { return accepted > 1; }));
    // Where gRPC takes the write, the stream has to work.
    const bool written = server_returns && writer->Write(Request()) && writer->WritesDone();
    EXPECT_FALSE(!server_returns && writer->Write(Request()));
    const grpc::Status status = writer->Finish();
    EXPECT_EQ(status.error_code(), written ? StatusCode::OK : StatusCode::UNAVAILABLE);
    EXPECT_EQ(absl::StrContains(status.error_message(), "under way"), !written)
        << status.error_message();
  }
}

}  // namespace
}  // namespace redial::test
