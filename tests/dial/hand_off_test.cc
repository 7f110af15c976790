// Which address gRPC dials, and when.
#include <absl/time/clock.h>

#include "support/calls.h"
#include "support/certificates.h"
#include "support/hub.h"
#include "support/network.h"
#include "support/process.h"
#include "support/server.h"

namespace redial::test {
namespace {

using grpc::StatusCode;
using Type = Event::Type;

// No timeout can be what gets a test past a bad address.
Options NeverTimingOut(Options options = Quiet()) {
  options.attempt_timeout = absl::Hours(1);
  return options;
}

TEST(HandOff, AnotherJobOnTheOldAddressGetsNoConnection) {
  REQUIRE_OWN_NETWORK();
  Hub hub;
  Recorder recorder;
  const Connection connection = OpenReady(hub.target, recorder.options());
  hub.server.reset();
  recorder.Await(Type::kLost, Cause::kRefused);
  hub.dns.Set("hub.test", {kHostB});
  ASSERT_TRUE(Eventually(
      [&] { return connection.diagnosis().addresses.at(0).address == hub.port.On(kHostB); }));
  const TcpServer other_job(kHostA, hub.port.number(), StaySilent);
  PendingCall call(connection.channel());
  hub.server.emplace(hub.port.On(kHostB));
  EXPECT_EQ(call.Get().response.server(), hub.port.On(kHostB));
  EXPECT_EQ(other_job.accepted(), 0U);
}

// The call is in gRPC before redial has heard of the break, and another job has the old address.
void ExpectEveryKindOfCallToFollowTheName() {
  for (const Style style : kStyles) {
    Hub hub;
    const Server moved(hub.port.On(kHostB));
    const Connection connection = OpenReady(hub.target);
    const std::shared_ptr<grpc::Channel>& channel = connection.channel();
    std::future<grpc::Status> call;
    {
      const StalledLoop stalled;
      hub.dns.Set("hub.test", {kHostB});
      hub.server.emplace(hub.port.On(kHostA));
      ASSERT_TRUE(Eventually([&] { return channel->GetState(false) != GRPC_CHANNEL_READY; }));
      call = std::async(std::launch::async, [&] { return Call(style, channel); });
      EXPECT_TRUE(
          Eventually([&] { return channel->GetState(false) == GRPC_CHANNEL_TRANSIENT_FAILURE; }));
    }
    EXPECT_TRUE(call.get().ok());
    EXPECT_GT(moved.requests(), 0);
    EXPECT_EQ(hub.server->requests(), 0);
  }
}

TEST(HandOff, NoCallReachesTheJobThatTookTheOldAddress) {
  REQUIRE_OWN_NETWORK();
  ExpectEveryKindOfCallToFollowTheName();
}

TEST(HandOff, NeedsNeitherCaresInGrpcNorUdpOnLoopback) {
  REQUIRE_OWN_NETWORK();
  const Variable resolver("GRPC_DNS_RESOLVER", "native");
  Firewall("udp sport > 1024 udp dport > 1024 drop");
  ExpectEveryKindOfCallToFollowTheName();
}

TEST(HandOff, AddressThatCutACallIsNotDialledOnceTheNameHasGone) {
  REQUIRE_OWN_NETWORK();
  Hub hub;
  Recorder recorder;
  const Connection connection = OpenReady(hub.target, recorder.options());
  PendingCall under_way(connection.channel(), Blocking());
  ASSERT_TRUE(hub.server->AwaitRequests(1));
  std::unique_lock look_ups_wait(hub.dns.answering);
  hub.dns.Set("hub.test", {});
  // As another machine with that address would answer.
  Firewall("tcp dport " + std::to_string(hub.port.number()) +
           " tcp flags & syn == 0 reject with tcp reset");
  const PendingCall sends_a_packet(connection.channel());
  EXPECT_EQ(under_way.Get().code, StatusCode::UNAVAILABLE);
  look_ups_wait.unlock();
  recorder.Await(Type::kLost, Cause::kNameNotFound);
}

TEST(HandOff, AgeingServerCostsNoCallWhateverItsNameDoes) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  NameServer dns;
  ServerOptions settings;
  settings.arguments[GRPC_ARG_MAX_CONNECTION_AGE_MS] = 200;
  const Server a(port.On(kHostA), settings);
  const Server b(port.On(kHostB), settings);
  dns.Set("hub.test", {kHostA});
  const Connection connection = OpenReady(port.On("hub.test"));
  const auto call_through_two_connections = [&](const char* phase) {
    const int64_t goal = connection.counters().connections + 2;
    for (size_t n = 0; connection.counters().connections < goal; ++n) {
      grpc::ClientContext context;
      if (n % 2 == 0) context.set_wait_for_ready(false);
      const grpc::Status status = Call(kStyles[n / 2 % 3], connection.channel(), {}, &context);
      ASSERT_TRUE(status.ok()) << phase << ": " << status.error_message();
    }
  };
  for (const char* host : {kHostB, kHostA}) {
    dns.Set("hub.test", {host});
    call_through_two_connections("rotating");
  }
  EXPECT_GT(b.requests(), 0);
  dns.Set("hub.test", {});
  call_through_two_connections("no such name");
  dns.failing = true;
  call_through_two_connections("failing");
  dns.silent = true;
  call_through_two_connections("silent");
  EXPECT_EQ(connection.counters().outages, 0);
}

TEST(HandOff, PassesASilentProgramOnTheFirstLoopbackAddress) {
  const Port port;
  const TcpServer silent("127.0.0.1", port.number(), StaySilent);
  const Server server(port.v6());
  EXPECT_EQ(OpenReady(port.v4(), NeverTimingOut()).diagnosis().address, port.v6());
}

TEST(HandOff, LeavesOneDescriptorForEachConnection) {
  const Port port;
  ServerProcess server(port.v4());
  server.Listen();
  const Connection first = OpenReady(port.v4());
  const int before = CountDescriptors("socket:");
  const auto channels = ConnectAll(std::vector(50, port.v4()), Quiet()).value();
  EXPECT_TRUE(Eventually([&] { return CountDescriptors("socket:") <= before + 50; }));
}

TEST(HandOff, NoSuchNameClearsTheAnswerAndAFailedLookUpKeepsIt) {
  REQUIRE_OWN_NETWORK();
  Hub hub;
  Recorder recorder;
  const Connection connection = OpenReady(hub.target, recorder.options());
  for (std::atomic<bool>* fault : {&hub.dns.failing, &hub.dns.silent}) {
    *fault = true;
    hub.server.reset();
    recorder.Await(Type::kLost, Cause::kRefused);
    hub.server.emplace(hub.port.On(kHostA));
    EXPECT_EQ(Say(connection).code, StatusCode::OK);
    *fault = false;
  }
  hub.dns.Set("hub.test", {});
  hub.server.reset();
  recorder.Await(Type::kLost, Cause::kNameNotFound);
  hub.server.emplace(hub.port.On(kHostA));
  PendingCall call(connection.channel());
  AwaitAttempts(connection, 2);
  EXPECT_FALSE(call.done());
  hub.dns.Set("hub.test", {kHostA});
  EXPECT_EQ(call.Get().code, StatusCode::OK);
}

TEST(HandOff, PassesDeadSilentAndWrongAddressesInOneAttempt) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  Firewall(std::string("ip daddr ") + kHostB + " drop");
  const TcpServer frozen("127.0.0.2", port.number(), StaySilent);
  const TcpServer web("127.0.0.3", port.number(), Answer("HTTP/1.1 400 Bad Request\r\n\r\n"));
  const Server server(port.On(kHostA));
  const Connection connection =
      OpenReady("ipv4:" + port.On(kHostB) + "," + port.On("127.0.0.2") + "," +
                    port.On("127.0.0.3") + "," + port.On("127.0.0.4") + "," + port.On(kHostA),
                NeverTimingOut());
  EXPECT_EQ(connection.diagnosis().address, port.On(kHostA));
  EXPECT_EQ(connection.counters().attempts, 1);
}

TEST(HandOff, LateServerIsFoundWhileAnotherAddressIsSilent) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  Firewall(std::string("ip daddr ") + kHostB + " drop");
  const Connection connection =
      Open("ipv4:" + port.On(kHostA) + "," + port.On(kHostB), NeverTimingOut());
  ASSERT_TRUE(Eventually([&] { return connection.diagnosis().cause.has_value(); }));
  const Server server(port.On(kHostA));
  EXPECT_TRUE(connection.Wait().ok());
}

TEST(HandOff, PrefersTheUsersOrder) {
  const Port port;
  const Server two(port.On("127.0.0.2"));
  const Server three(port.On("127.0.0.3"));
  for (const auto& [first, second] :
       {std::pair("127.0.0.2", "127.0.0.3"), std::pair("127.0.0.3", "127.0.0.2")}) {
    const Connection connection = OpenReady("ipv4:" + port.On(first) + "," + port.On(second));
    const Diagnosis diagnosis = connection.diagnosis();
    EXPECT_EQ(Say(connection).response.server(), diagnosis.address);
    // On a machine that stalls, the first loses its head start.
    EXPECT_TRUE(diagnosis.address == port.On(first) || diagnosis.elapsed > Milliseconds(250));
  }
}

TEST(HandOff, ChoosesTheAddressThatComesToBeServing) {
  const Port port;
  ServerOptions settings;
  settings.health = true;
  Server first(port.On("127.0.0.2"), settings);
  Server second(port.On("127.0.0.3"), settings);
  first.SetServing("", false);
  second.SetServing("", false);
  const std::string target = "ipv4:" + port.On("127.0.0.2") + "," + port.On("127.0.0.3");
  Recorder recorder;
  Options options = recorder.options();
  options.health_service = "";
  const Connection waiting = Open(target, options);
  recorder.Await(Type::kAttemptFailed, Cause::kNotServing);
  EXPECT_EQ(Say(Open(target, options)).code, StatusCode::OK);  // health gates waits, not calls
  second.SetServing("", true);
  ASSERT_TRUE(waiting.Wait().ok());
  EXPECT_EQ(Say(waiting).response.server(), port.On("127.0.0.3"));
}

TEST(HandOff, WorksWithTheUsersOwnCredentialsAndVerifiesTheNameDialled) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  NameServer dns;
  dns.Set("hub.test", {kHostA});
  dns.Set("other.test", {kHostA});
  Authority authority;
  ServerOptions settings;
  settings.certificate = authority.Issue("DNS:hub.test");
  const Server server(port.On(kHostA), settings);
  Options options = Quiet();
  options.credentials = grpc::SslCredentials({ReadFile(authority.file()), "", ""});
  EXPECT_EQ(Say(OpenReady(port.On("hub.test"), options)).code, StatusCode::OK);
  EXPECT_EQ(GetDiagnosis(Connect(port.On("other.test"), options).status())->cause,
            Cause::kTlsNameMismatch);
}

TEST(HandOff, CallsNeverFailOrWaitOutTheBackoffOnAServerThatAgesConnections) {
  const Port port;
  ServerOptions settings;
  settings.arguments[GRPC_ARG_MAX_CONNECTION_AGE_MS] = 150;
  const Server server(port.v4(), settings);
  Options options = Quiet();
  options.backoff = {absl::Hours(1), 1, absl::Hours(1), 0};
  const Connection connection = OpenReady(port.v4(), options);
  while (connection.counters().connections < 15) {
    const Said said = Say(connection);
    ASSERT_EQ(said.code, StatusCode::OK) << said.message;
  }
  EXPECT_EQ(connection.counters().outages, 0);
}

TEST(HandOff, HandshakeSlowerThanAnAttemptConnects) {
  const Port front;
  const Port back;
  const Port closed;
  const Server server(back.v4());
  const TcpServer slow("127.0.0.1", front.number(), [&](int fd) {
    absl::SleepFor(Milliseconds(600));
    Forward(fd, back.number());
  });
  Options options = Quiet();
  options.attempt_timeout = Milliseconds(300);
  for (const std::string& target : {front.v4(), "ipv4:" + closed.v4() + "," + front.v4()}) {
    EXPECT_TRUE(Connect(target, options).ok()) << target;
  }
}

TEST(HandOff, MoveBetweenLoopbackAddressesIsAWarning) {
  const Port port;
  Recorder recorder;
  std::optional<Server> server(std::in_place, port.v4());
  const Connection connection = OpenReady(port.v4(), recorder.options());
  server.reset();
  recorder.Await(Type::kLost);
  server.emplace(port.v6());
  const Event event = recorder.Await(Type::kRecovered);
  EXPECT_EQ(event.level, Event::Level::kWarning);
  EXPECT_THAT(event.warning,
              AllOf(HasSubstr(port.v4()), HasSubstr(port.v6()), HasSubstr("another job")));
}

TEST(HandOff, NothingMadeUpReachesTheRecipe) {
  const Port port;
  const Server server(port.v4());
  const Recipe recipe = OpenReady(port.v4()).recipe().value();
  EXPECT_THAT(recipe.target + testing::PrintToString(recipe.arguments), Not(HasSubstr("255.255")));
}

Options RoundRobin() {
  Options options = Quiet();
  options.service_config = R"({"loadBalancingConfig": [{"round_robin": {}}]})";
  return options;
}

TEST(OwnPolicy, UsesAReplicaThatReturnsHoweverLongTheBackoff) {
  const Port port;
  const Server steady(port.On("127.0.0.2"));
  Options options = RoundRobin();
  options.backoff = {absl::Hours(1), 1, absl::Hours(1), 0};
  options.attempt_timeout = absl::Hours(1);
  const Connection connection =
      OpenReady("ipv4:" + port.On("127.0.0.2") + "," + port.On("127.0.0.3"), options);
  const Server late(port.On("127.0.0.3"));
  EXPECT_TRUE(
      Eventually([&] { return Say(connection).response.server() == port.On("127.0.0.3"); }));
}

TEST(OwnPolicy, FallsBackButNeverSpreadsCallsOverFallbackAddresses) {
  const Port port;
  Recorder recorder;
  Options options = RoundRobin();
  options.on_event = recorder.options().on_event;
  std::optional<Server> dialled(std::in_place, port.v4());
  std::optional<Server> other(std::in_place, port.v6());
  const Connection connection = OpenReady(port.v4(), options);
  for (int call = 0; call < 50; ++call) Say(connection);
  EXPECT_EQ(other->requests(), 0);
  dialled.reset();
  recorder.Await(Type::kLost);
  other.emplace(port.v6());  // the one before it was another job
  recorder.Await(Type::kFallbackUsed);
  EXPECT_EQ(Say(connection).response.server(), port.v6());
}

}  // namespace
}  // namespace redial::test
