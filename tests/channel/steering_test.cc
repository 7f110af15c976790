// Which address gRPC dials, and when.
#include <arpa/inet.h>

#include <absl/time/clock.h>

#include "channel/responder.h"
#include "runtime/loop.h"
#include "runtime/process.h"
#include "support/calls.h"
#include "support/certificates.h"
#include "support/hub.h"
#include "support/network.h"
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

TEST(Steering, AnotherJobOnTheOldAddressGetsNoConnection) {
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

TEST(Steering, ConnectionThatGrpcMakesUnaskedCarriesCallsOnlyIfTheNameStillLeadsThere) {
  REQUIRE_OWN_NETWORK();
  for (const char* host : {kHostA, kHostB}) {
    Hub hub;
    const Server elsewhere(hub.port.On(kHostB));
    const Connection connection = OpenReady(hub.target);
    const std::shared_ptr<grpc::Channel> channel = connection.channel();
    ASSERT_EQ(Say(connection).code, StatusCode::OK);
    std::unique_lock look_ups_wait(hub.dns.answering);
    hub.dns.Set("hub.test", {host});
    hub.server.emplace(hub.port.On(kHostA));
    ASSERT_TRUE(Eventually([&] { return connection.state() != Connection::State::kReady; }));
    // This wakes gRPC, which dials the address that it has.
    channel->WaitForConnected(absl::ToChronoTime(absl::Now() + Milliseconds(200)));
    PendingCall call(channel);
    look_ups_wait.unlock();
    EXPECT_EQ(call.Get().response.server(), hub.port.On(host));
    EXPECT_EQ(connection.counters().connections, 2);
  }
}

TEST(Steering, NoSuchNameClearsTheAnswerAndAFailedLookUpKeepsIt) {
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
  hub.server.emplace(hub.port.On(kHostA));
  recorder.Await(Type::kLost, Cause::kNameNotFound);
  PendingCall call(connection.channel());
  AwaitAttempts(connection, 2);
  EXPECT_FALSE(call.done());
  hub.dns.Set("hub.test", {kHostA});
  EXPECT_EQ(call.Get().code, StatusCode::OK);
}

TEST(Steering, PassesDeadSilentAndWrongAddressesInOneAttempt) {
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

TEST(Steering, LateServerIsFoundWhileAnotherAddressIsSilent) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  Firewall(std::string("ip daddr ") + kHostB + " drop");
  const Connection connection =
      Open("ipv4:" + port.On(kHostA) + "," + port.On(kHostB), NeverTimingOut());
  ASSERT_TRUE(Eventually([&] { return connection.diagnosis().cause.has_value(); }));
  const Server server(port.On(kHostA));
  EXPECT_TRUE(connection.Wait().ok());
}

TEST(Steering, PrefersTheUsersOrder) {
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

TEST(Steering, ChoosesTheAddressThatComesToBeServing) {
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

TEST(Steering, WorksWithTheUsersOwnCredentialsAndVerifiesTheNameDialled) {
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

TEST(Steering, CallsNeverFailOrWaitOutTheBackoffOnAServerThatAgesConnections) {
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

TEST(Steering, HandshakeSlowerThanAnAttemptConnectsSteeredOrNot) {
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

TEST(Steering, MoveBetweenLoopbackAddressesIsAWarning) {
  const Port port;
  Recorder recorder;
  std::optional<Server> server(std::in_place, port.v4());
  const Connection connection = OpenReady(port.v4(), recorder.options());
  server.emplace(port.v6());
  const Event event = recorder.Await(Type::kRecovered);
  EXPECT_EQ(event.level, Event::Level::kWarning);
  EXPECT_THAT(event.warning,
              AllOf(HasSubstr(port.v4()), HasSubstr(port.v6()), HasSubstr("another job")));
}

TEST(Steering, KnockThatIsRefusedWhereGrpcIsNotDoesNotEndTheWait) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  const Server server(port.On(kHostA));
  // The knock, and the probe's own socket.
  Firewall("tcp dport " + std::to_string(port.number()) +
           " numgen inc mod 100000 < 2 reject with tcp reset");
  Options options = Quiet();
  options.max_attempts = 1;
  EXPECT_TRUE(Connect(port.On(kHostA), options).ok());
}

TEST(Steering, NothingMadeUpReachesTheRecipe) {
  const Port port;
  const Server server(port.v4());
  const Recipe recipe = OpenReady(port.v4()).recipe().value();
  EXPECT_THAT(recipe.target + testing::PrintToString(recipe.arguments), Not(HasSubstr("invalid")));
}

TEST(Responder, AnswersOnlyForItsOwnNameAndOnlyOnLoopback) {
  using std::string_literals::operator""s;
  ASSERT_TRUE(internal::StartRuntime().ok());
  std::shared_ptr<internal::Responder> responder = internal::Responder::Make();
  const std::string uri = responder->Uri(1);  // dns://127.0.0.1:PORT/LABEL.redial.invalid.:1
  ASSERT_THAT(uri, testing::StartsWith("dns://127.0.0.1:"));
  const size_t start = uri.rfind('/') + 1;
  const std::string label = uri.substr(start, uri.find('.', start) - start);
  std::promise<void> listening;
  const std::future<void> listened = listening.get_future();
  internal::Post([self = responder.get(), &listening] {
    self->Listen([self] { self->Answer(internal::Address::FromIp("192.0.2.7", 1)); });
    std::promise(std::move(listening)).set_value();
  });
  listened.wait();
  const internal::Fd fd(socket(AF_INET, SOCK_DGRAM, 0));
  const internal::Address server =
      *internal::Address::FromIp("127.0.0.1", std::stoi(uri.substr(16)));
  ASSERT_EQ(connect(fd.get(), server.data(), server.size()), 0);
  for (const std::string& name :
       {"\7example\4test"s, static_cast<char>(label.size()) + label + "\6REDIAL\7invalid"}) {
    Send(fd.get(), "id\1\0\0\1\0\0\0\0\0\0"s + name + "\0\0\1\0\1"s);
  }
  EXPECT_THAT(Receive(fd.get()),
              AllOf(HasSubstr(label), testing::EndsWith("\0\0\0\0\0\4\xc0\0\2\7"s)));
  internal::Post([responder = std::move(responder)] {});
}

class Unsteered : public testing::Test {
 protected:
  static void ExpectCausesAndRecovery() {
    const Port port;
    NameServer dns;
    Recorder recorder;
    const Connection connection = Open(port.On("hub.test"), recorder.options());
    recorder.Await(Type::kAttemptFailed, Cause::kNameNotFound);
    dns.Set("hub.test", {kHostB, kHostA});
    recorder.Await(Type::kAttemptFailed, Cause::kRefused);
    for (const Type arrival : {Type::kReady, Type::kRecovered}) {
      {
        const Server server(port.On(kHostA));
        EXPECT_EQ(recorder.Await(arrival).address, port.On(kHostA));
        EXPECT_EQ(Say(connection).code, StatusCode::OK);
      }
      recorder.Await(Type::kLost);
    }
  }
};

TEST_F(Unsteered, NativeResolverKeepsItsCauses) {
  REQUIRE_OWN_NETWORK();
  const Variable resolver("GRPC_DNS_RESOLVER", "native");
  ExpectCausesAndRecovery();
}

TEST_F(Unsteered, SandboxThatForbidsLoopbackUdpKeepsItsCauses) {
  REQUIRE_OWN_NETWORK();
  Firewall("udp sport > 1024 udp dport > 1024 drop");
  ExpectCausesAndRecovery();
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
  const Server other(port.v6());
  const Connection connection = OpenReady(port.v4(), options);
  for (int call = 0; call < 50; ++call) Say(connection);
  EXPECT_EQ(other.requests(), 0);
  dialled.reset();
  recorder.Await(Type::kFallbackUsed);
  EXPECT_EQ(Say(connection).response.server(), port.v6());
}

}  // namespace
}  // namespace redial::test
