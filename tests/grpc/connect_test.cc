#include "support/calls.h"
#include "support/certificates.h"
#include "support/process.h"
#include "support/server.h"

namespace redial::test {
namespace {

using grpc::StatusCode;
using Type = Event::Type;

TEST(Connect, WaitsForAServerThatStartsLate) {
  const Port port;
  Recorder recorder;
  auto connecting = std::async(std::launch::async, Connect, port.v4(), recorder.options());
  recorder.Await(Type::kAttemptFailed, Cause::kRefused);
  const Server server(port.v4());
  EXPECT_EQ(Say(*Echo::NewStub(connecting.get().value())).code, StatusCode::OK);
}

// On an old gRPC the callers take turns with redial's own thread at reading gRPC's queue.
TEST(Connect, WorksFromManyThreadsWhileAnotherConnectionRecovers) {
  const Port steady_port;
  const Server steady(steady_port.v4());
  const auto connect_and_call = [&] {
    for (int n = 0; n < 50; ++n)
      EXPECT_EQ(Say(*Echo::NewStub(Connect(steady_port.v4(), Quiet()).value())).code,
                StatusCode::OK);
  };
  const Port port;
  Recorder recorder;
  const Connection restarted = Connection::Open(port.v4(), recorder.options()).value();
  std::vector<std::future<void>> callers(4);
  for (auto& caller : callers) caller = std::async(std::launch::async, connect_and_call);
  for (int restarts = 0; restarts < 3; ++restarts) {
    std::optional<Server> server(port.v4());
    EXPECT_EQ(Say(*Echo::NewStub(restarted.channel())).code, StatusCode::OK);
    server.reset();
    recorder.Await(Type::kLost);
  }
  for (auto& caller : callers) caller.get();
}

TEST(Connect, CleanConnectionIsOneEvent) {
  const Port port;
  const Server server(port.v4());
  const Recorder recorder;
  const Connection connection = OpenReady(port.v4(), recorder.options());
  EXPECT_EQ(connection.diagnosis().address, port.v4());
  EXPECT_EQ(connection.counters().attempts, 1);
  connection.Close();
  EXPECT_THAT(recorder.types(), ElementsAre(Type::kReady));
  EXPECT_EQ(server.requests(), 0);
}

TEST(Connect, TakesEveryFormOfTarget) {
  const Port port;
  const Port closed;
  const TempDirectory directory;
  const std::string path = "unix:" + directory.Path("A.sock");
  const std::string abstract = "unix-abstract:redial/" + std::to_string(port.number());
  const Server tcp(port.v4());
  const Server by_path(path);
  const Server by_name(abstract);
  for (const std::string& target :
       {port.On("localhost"), port.On("0.0.0.0"), port.On("[::]"), " GRPC://" + port.v4() + "/ ",
        "dns:///" + port.v4(), "ipv4:" + closed.v4() + "," + port.v4(),
        "ipv6:" + closed.v6() + "," + port.On("[::ffff:127.0.0.1]")}) {
    EXPECT_EQ(OpenReady(target).diagnosis().address, port.v4()) << target;
  }
  for (const std::string& target : {path, abstract}) {
    const Connection connection = OpenReady(target);
    EXPECT_EQ(connection.diagnosis().address, target);
    EXPECT_EQ(Say(connection).response.server(), target);
  }
}

TEST(Connect, WaitsForAUnixSocketToAppear) {
  const TempDirectory directory;
  const std::string target = "unix:" + directory.Path("late.sock");
  Recorder recorder;
  const Connection connection = Open(target, recorder.options());
  recorder.Await(Type::kAttemptFailed, Cause::kRefused);
  const Server server(target);
  EXPECT_TRUE(connection.Wait().ok());
}

TEST(Connect, RefusesAServiceConfigThatGrpcRejects) {
  Options options = Quiet();
  options.service_config = "{not json";
  const absl::Status status = Connect(Port().v4(), options).status();
  EXPECT_TRUE(absl::IsInvalidArgument(status)) << status;
  EXPECT_THAT(Message(status), HasSubstr("service_config \"{not json\""));
}

TEST(Connect, CarriesA256MiBMessageByDefault) {
  const Port port;
  const Server server(port.v4());
  const Said said = Say(OpenReady(port.v4()), WithPayload(std::string(size_t{256} << 20, 'w')));
  EXPECT_EQ(said.response.payload().size(), size_t{256} << 20) << said.message;

  Options small = Quiet();
  small.max_receive_message_bytes = 100;
  EXPECT_EQ(Say(OpenReady(port.v4(), small), WithPayload(std::string(200, 'w'))).code,
            StatusCode::RESOURCE_EXHAUSTED);
}

TEST(Fallback, StubFollowsServerFromIpv4ToIpv6AndBack) {
  const Port port;
  Recorder recorder;
  const auto stub = Echo::NewStub(Open(port.v4(), recorder.options()).channel());
  int64_t connections = 0;
  for (const std::string& address : {port.v4(), port.v6(), port.v4()}) {
    {
      const Server server(address);
      EXPECT_EQ(Say(*stub).response.server(), address);
      if (address == port.v6()) {
        EXPECT_EQ(recorder.Await(Type::kFallbackUsed).address, address);
      }
      const Event event = recorder.Await(connections == 0 ? Type::kReady : Type::kRecovered);
      EXPECT_EQ(event.address, address);
      EXPECT_EQ(event.connections, ++connections);
    }
    recorder.Await(Type::kLost);
  }
}

TEST(Fallback, CanBeTurnedOff) {
  const Port port;
  const Server server(port.v6());
  Options options = Quiet();
  options.fallback = false;
  options.max_attempts = 1;
  const Diagnosis diagnosis = GetDiagnosis(Connect(port.v4(), options).status()).value();
  EXPECT_EQ(diagnosis.cause, Cause::kBoundElsewhere);
  EXPECT_THAT(diagnosis.hint, HasSubstr(port.v6()));
}

TEST(Fallback, PassesAnAddressThatIsNotGrpc) {
  const Port port;
  const TcpServer web("127.0.0.1", port.number(), Answer("HTTP/1.1 400 Bad Request\r\n\r\n"));
  const Server server(port.v6());
  EXPECT_EQ(OpenReady(port.v4()).diagnosis().address, port.v6());
}

TEST(Fallback, VerifiesTheNameDialledNotTheAddressThatAnswers) {
  Authority authority;
  Options options = Quiet();
  options.tls.emplace().ca_file = authority.file();
  for (const bool right : {true, false}) {
    const Port port;
    ServerOptions settings;
    settings.certificate = authority.Issue(right ? "IP:127.0.0.1" : "IP:::1,DNS:localhost");
    const Server server(port.v6(), settings);
    EXPECT_EQ(Connect(port.v4(), options).status().code(),
              right ? absl::StatusCode::kOk : absl::StatusCode::kFailedPrecondition);
  }
}

TEST(Tls, MutualWithAServerName) {
  const Port port;
  Authority authority;
  ServerOptions settings;
  settings.certificate = authority.Issue("DNS:aggregator.test");
  settings.client_ca = authority.file();
  const Server server(port.v4(), settings);
  const std::string client = authority.Issue("DNS:worker.test");
  Options options = Quiet();
  options.tls = {authority.file(), client + ".pem", client + ".key", "aggregator.test"};
  EXPECT_EQ(Say(OpenReady(port.v4(), options)).code, StatusCode::OK);
}

TEST(Tls, CredentialsWinOverTheScheme) {
  const Port port;
  const Server server(port.v4());
  Options options = Quiet();
  options.credentials = grpc::InsecureChannelCredentials();
  EXPECT_TRUE(Connect("https://" + port.v4(), options).ok());
  EXPECT_TRUE(absl::IsFailedPrecondition(Connect("https://" + port.v4(), Quiet()).status()));
}

TEST(Release, LeavesNoSocketOpen) {
  const Port port;
  ServerProcess server(port.v4());
  server.Listen();
  const int before = CountDescriptors("socket:");
  auto stub = Echo::NewStub(Connect(port.v4(), Quiet()).value());
  EXPECT_EQ(Say(*stub).code, StatusCode::OK);
  EXPECT_GT(CountDescriptors("socket:"), before);
  stub.reset();
  EXPECT_TRUE(Eventually([&] { return CountDescriptors("socket:") <= before; }));
}

TEST(Release, LeavingMainWithConnectionsOpenIsClean) {
  const Port live;
  const Port dead;
  const Server server(live.v4());
  for (int round = 0; round < 10; ++round) {
    EXPECT_EQ(Process({LEAVE_MAIN, live.v4(), dead.v4()}).Finish(), 0);
  }
}

TEST(ConnectAll, GivesChannelsInOrder) {
  const std::array<Port, 3> ports;
  const std::vector<std::string> targets = {ports[0].v4(), ports[1].v4(), ports[2].v4()};
  Recorder recorder;
  const Server last(targets[2]);
  auto connecting = std::async(std::launch::async, ConnectAll, targets, recorder.options());
  EXPECT_EQ(recorder.Await(Type::kReady).target, targets[2]);  // while the first still waits
  const Server middle(targets[1]);
  const Server first(targets[0]);
  const auto channels = connecting.get().value();
  for (size_t i = 0; i < targets.size(); ++i) {
    EXPECT_EQ(Say(*Echo::NewStub(channels.at(i))).response.server(), targets[i]);
  }
  EXPECT_THAT(ConnectAll({}).value(), IsEmpty());
}

TEST(ConnectAll, ErrorNamesOnlyTheMissingShardsWithTheirCauses) {
  const std::array<Port, 3> ports;
  const Server server(ports[1].v4());
  const TcpServer web("127.0.0.1", ports[2].number(), Answer("HTTP/1.1 400 Bad Request\r\n\r\n"));
  Options options = Quiet();
  options.max_attempts = 2;
  const absl::Status status =
      ConnectAll({ports[0].v4(), ports[1].v4(), ports[2].v4()}, options).status();
  EXPECT_TRUE(absl::IsUnavailable(status));
  EXPECT_THAT(Message(status),
              AllOf(HasSubstr("2 of 3"), HasSubstr(ports[0].v4() + ": refused"),
                    HasSubstr(ports[2].v4() + ": not_grpc"), Not(HasSubstr(ports[1].v4()))));
}

TEST(ConnectAll, EndsEarlyWhenOneShardIsBeyondCure) {
  const std::array<Port, 2> ports;
  const Server plaintext(ports[0].v4());
  Options options = Quiet();
  options.timeout = absl::InfiniteDuration();
  const absl::Status status =
      ConnectAll({"grpcs://" + ports[0].v4(), ports[1].v4()}, options).status();
  EXPECT_TRUE(absl::IsFailedPrecondition(status));
  EXPECT_THAT(Message(status), AllOf(HasSubstr("tls_not_offered"), HasSubstr("refused")));
  EXPECT_TRUE(absl::IsInvalidArgument(ConnectAll({ports[1].v4(), "no-port"}, options).status()));
}

}  // namespace
}  // namespace redial::test
