#include <atomic>

#include "health.grpc.pb.h"
#include "support/calls.h"
#include "support/certificates.h"
#include "support/network.h"
#include "support/server.h"

namespace redial::test {
namespace {

using grpc::StatusCode;
using Type = Event::Type;

TEST(Backoff, AttemptsReachTheListenerOnTheConfiguredSchedule) {
  const Port port;
  std::mutex mutex;
  std::vector<absl::Duration> arrivals;
  const TcpServer listener("127.0.0.1", port.number(), [&](int /*fd*/) {
    const absl::Duration arrived = Monotonic();
    const std::lock_guard lock(mutex);
    arrivals.push_back(arrived);
  });
  Options options = Quiet();
  options.backoff = {Milliseconds(200), 3, Milliseconds(1800), 0};
  options.timeout = Milliseconds(6000);
  const absl::Duration began = Monotonic();
  EXPECT_EQ(GetDiagnosis(Connect(port.v4(), options).status())->cause, Cause::kClosedByPeer);

  const std::array plan = {0, 200, 800, 2600, 4400, 6200};
  ASSERT_TRUE(Eventually([&] {
    const std::lock_guard lock(mutex);
    return arrivals.size() >= 5;
  }));
  const std::lock_guard lock(mutex);
  ASSERT_EQ(arrivals.size(), 5U);
  // A busy machine can make an attempt late, but never early.
  for (size_t n = 0; n < arrivals.size(); ++n) {
    EXPECT_GE(arrivals[n] - began, Milliseconds(plan[n])) << n;
    EXPECT_LT(arrivals[n] - arrivals[0], Milliseconds(plan[n] + std::max(200, plan[n] / 4))) << n;
  }
}

TEST(Backoff, ServerSeesOneConnection) {
  const Port front;
  const Port back;
  const Server server(back.v4());
  const TcpServer counter("127.0.0.1", front.number(), [&](int fd) { Forward(fd, back.number()); });
  const Connection connection = OpenReady(front.v4());
  EXPECT_EQ(Say(connection).code, StatusCode::OK);
  // A slow machine may add a diagnosis, which is two connections.
  EXPECT_THAT(counter.accepted(), connection.diagnosis().elapsed < Milliseconds(250)
                                      ? testing::Matcher<size_t>(1U)
                                      : testing::Le(3U));
}

TEST(Reconnect, GracefulCloseIsNotAFailure) {
  for (const char* limit : {GRPC_ARG_MAX_CONNECTION_IDLE_MS, GRPC_ARG_MAX_CONNECTION_AGE_MS}) {
    const Port port;
    ServerOptions settings;
    settings.arguments[limit] = 200;
    const Server server(port.v4(), settings);
    Recorder recorder;
    const Connection connection = OpenReady(port.v4(), recorder.options());
    for (int64_t connections = 2; connections <= 3; ++connections) {
      const Event event = recorder.Await(Type::kRecovered);
      EXPECT_EQ(event.level, Event::Level::kDebug);
      EXPECT_EQ(event.connections, connections);
      EXPECT_EQ(Say(connection).code, StatusCode::OK);
    }
    EXPECT_THAT(recorder.types(), testing::Each(testing::AnyOf(Type::kReady, Type::kRecovered)));
  }
}

TEST(Reconnect, CertificateFaultEndsOnlyTheFirstWaitAndOnlyByDefault) {
  const Port port;
  Authority authority;
  ServerOptions good;
  ServerOptions bad;
  good.certificate = authority.Issue("IP:127.0.0.1");
  bad.certificate = authority.Issue("DNS:other.test");
  Recorder recorder;
  Options options = recorder.options();
  options.tls.emplace().ca_file = authority.file();

  std::optional<Server> server(std::in_place, port.v4(), good);
  const Connection established = OpenReady(port.v4(), options);
  server.emplace(port.v4(), bad);
  options.stop_on_tls_error = false;
  const Connection patient = Open(port.v4(), options);
  for (const Connection& connection : {established, patient}) {
    ASSERT_TRUE(
        Eventually([&] { return connection.diagnosis().cause == Cause::kTlsNameMismatch; }));
  }
  server.emplace(port.v4(), good);
  EXPECT_TRUE(established.Wait().ok());
  EXPECT_TRUE(patient.Wait().ok());
  EXPECT_THAT(recorder.types(), Not(testing::Contains(Type::kGaveUp)));
}

TEST(Health, GatesWaitsButNotCalls) {
  const Port port;
  ServerOptions settings;
  settings.health = true;
  Server server(port.v4(), settings);
  Recorder recorder;
  Options options = recorder.options();
  options.health_service = "trainer";
  const Connection connection = Open(port.v4(), options);
  EXPECT_THAT(recorder.Await(Type::kAttemptFailed, Cause::kNotServing).hint, HasSubstr("trainer"));
  EXPECT_EQ(Say(connection).code, StatusCode::OK);
  EXPECT_EQ(connection.state(), Connection::State::kConnecting);
  server.SetServing("trainer", true);
  EXPECT_TRUE(connection.Wait().ok());

  // The user's own generated code works beside the library's check.
  grpc::ClientContext context;
  grpc::health::v1::HealthCheckResponse response;
  EXPECT_TRUE(
      grpc::health::v1::Health::NewStub(connection.channel())->Check(&context, {}, &response).ok());
  EXPECT_EQ(response.status(), grpc::health::v1::HealthCheckResponse::SERVING);
}

TEST(Health, ServerWithoutTheServiceCountsAsReady) {
  const Port port;
  const Server server(port.v4());
  Options options = Quiet();
  options.health_service = "";
  EXPECT_TRUE(Connect(port.v4(), options).ok());
}

TEST(Names, StubFollowsANameThatAppearsLateAndThenMoves) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  NameServer dns;
  Recorder recorder;
  const Connection connection = Open(port.On("ps-0.test"), recorder.options());
  recorder.Await(Type::kAttemptFailed, Cause::kNameNotFound);
  for (const char* host : {kHostA, kHostB}) {
    PendingCall call(connection.channel());
    {
      const Server server(port.On(host));
      dns.Set("ps-0.test", {host});
      EXPECT_EQ(call.Get().response.server(), port.On(host));
      EXPECT_TRUE(Eventually([&] { return connection.diagnosis().address == port.On(host); }));
    }
    recorder.Await(Type::kLost);
  }
}

TEST(Names, SilentNameServerHoldsUpNeitherATimeoutNorAnotherConnection) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  NameServer dns;
  dns.silent = true;
  const Server server(port.v4());
  Options options = Quiet();
  options.attempt_timeout = absl::Hours(1);
  const Connection stuck = Open(port.On("ps-0.test"), options);
  EXPECT_TRUE(Connect(port.On("localhost"), Quiet()).ok());
  options.timeout = Milliseconds(300);
  EXPECT_EQ(GetDiagnosis(Connect(port.On("ps-1.test"), options).status())->cause,
            Cause::kDnsUnavailable);
  EXPECT_EQ(stuck.state(), Connection::State::kConnecting);
}

TEST(Names, AddressThatDropsPacketsIsPassedOver) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  NameServer dns;
  dns.Set("ps-0.test", {kHostB, kHostA});
  Firewall(std::string("ip daddr ") + kHostB + " drop");
  const Server server(port.On(kHostA));
  Options options = Quiet();
  options.attempt_timeout = Milliseconds(500);
  options.backoff = Backoff::Local();
  EXPECT_EQ(OpenReady(port.On("ps-0.test"), options).diagnosis().address, port.On(kHostA));
}

TEST(Proxy, IsUsedForOtherHostsUnlessTurnedOffAndNeverForLoopback) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  const Port proxy_port;
  const Server server(port.On("[::]"));
  const TcpServer proxy("127.0.0.1", proxy_port.number(), [&](int fd) {
    Receive(fd);
    Send(fd, "HTTP/1.1 200 OK\r\n\r\n");
    Forward(fd, port.number());
  });
  const Variable proxy_setting("http_proxy", "http://" + proxy_port.v4());
  const Variable exemptions("no_proxy", "localhost");
  Options direct = Quiet();
  direct.use_proxy = false;
  OpenReady(port.v4());
  OpenReady(port.On("127.0.0.2"));
  OpenReady(port.On(kHostA), direct);
  EXPECT_EQ(proxy.accepted(), 0U);

  for (const char* host : {"only-the-proxy-knows.test", kHostA}) {
    const size_t before = proxy.accepted();
    const Connection connection = OpenReady(port.On(host));
    EXPECT_EQ(Say(connection).code, StatusCode::OK);
    EXPECT_EQ(connection.diagnosis().address, port.On(host));
    EXPECT_GT(proxy.accepted(), before);
    EXPECT_EQ(Check(port.On(host))->cause, std::nullopt);
  }
}

TEST(Keepalive, PartitionIsNoticedAndRecoveredFrom) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  ServerOptions settings;
  settings.arguments = {{GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1},
                        {GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 100}};
  const Server server(port.On(kHostA), settings);
  Recorder recorder;
  Options options = recorder.options();
  options.keepalive = {Milliseconds(500), Seconds(1), /*while_idle=*/true};
  const Connection connection = OpenReady(port.On(kHostA), options);
  Firewall("tcp dport " + std::to_string(port.number()) + " drop");
  recorder.Await(Type::kLost, Cause::kTimedOut);
  PendingCall call(connection.channel());
  Firewall("");
  EXPECT_EQ(call.Get().code, StatusCode::OK);
  EXPECT_EQ(recorder.Await(Type::kRecovered).connections, 2);
}

TEST(Attempts, PollingAnEphemeralPortNeverTakesItFromTheServer) {
  REQUIRE_OWN_NETWORK();
  // With so few source ports, attempts connect to themselves.
  Shell("echo 40000 40003 > /proc/sys/net/ipv4/ip_local_port_range");
  Recorder recorder;
  const Connection connection = Open("127.0.0.1:40000", recorder.options());
  ASSERT_TRUE(Eventually([&] { return connection.counters().attempts > 20; }));
  EXPECT_EQ(connection.diagnosis().cause, Cause::kRefused);
  const Server server("127.0.0.1:40000");
  EXPECT_EQ(Say(connection).code, StatusCode::OK);
}

}  // namespace
}  // namespace redial::test
