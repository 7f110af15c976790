#include <fstream>

#include <grpcpp/grpcpp.h>

#include "support/calls.h"
#include "support/certificates.h"
#include "support/network.h"
#include "support/server.h"

namespace redial::test {
namespace {

using grpc::StatusCode;

TEST(CreateChannel, DoesNotBlockAndItsFirstCallWaits) {
  const Port port;
  const Variable quiet("REDIAL_LOG", "off");
  PendingCall call(redial::CreateChannel(port.v4(), grpc::InsecureChannelCredentials()));
  PendingCall with_options(redial::CreateChannel(port.v4(), Quiet()));
  const Server server(port.v6());
  EXPECT_EQ(call.Get().code, StatusCode::OK);
  EXPECT_EQ(with_options.Get().code, StatusCode::OK);
}

TEST(CreateChannel, TakesGrpcsArguments) {
  const Port port;
  const Variable quiet("REDIAL_LOG", "off");
  const Server server(port.v4());
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(100);
  const auto stub = Echo::NewStub(
      redial::CreateCustomChannel(port.v4(), grpc::InsecureChannelCredentials(), arguments));
  EXPECT_EQ(Say(*stub, WithPayload(std::string(200, 'w'))).code, StatusCode::RESOURCE_EXHAUSTED);
}

TEST(CreateChannel, BadInputGivesAChannelWhoseEveryCallSaysWhy) {
  grpc::ChannelArguments bad_config;
  bad_config.SetServiceConfigJSON("{not json");
  Options bad_option;
  bad_option.max_attempts = -1;
  const auto plaintext = grpc::InsecureChannelCredentials();
  for (const auto& [channel, why] :
       {std::pair(redial::CreateChannel("", plaintext), "it is empty"),
        std::pair(redial::CreateChannel("::1:80", plaintext), "write [::1]:80"),
        std::pair(redial::CreateChannel("127.0.0.1:1", nullptr), "credentials is null"),
        std::pair(redial::CreateCustomChannel("127.0.0.1:1", plaintext, bad_config),
                  "service_config"),
        std::pair(redial::CreateChannel("127.0.0.1:1", bad_option), "max_attempts")}) {
    for (const Style style : kStyles) {
      grpc::ClientContext context;
      const grpc::Status status = style(*Echo::NewStub(channel), context, {}).first;
      EXPECT_EQ(status.error_code(), StatusCode::INVALID_ARGUMENT);
      EXPECT_THAT(status.error_message(), HasSubstr(why));
    }
  }
}

TEST(CreateChannel, FollowsTheEnvironmentAndWarnsOfABadValue) {
  const Port port;
  const Variable timeout("REDIAL_TIMEOUT", "0");
  const Variable bad("REDIAL_FALLBACK", "perhaps" + std::to_string(port.number()));
  const Variable level("REDIAL_LOG_LEVEL", "WARNING");
  testing::internal::CaptureStderr();
  const Said said =
      Say(*Echo::NewStub(redial::CreateChannel(port.v4(), grpc::InsecureChannelCredentials())));
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              HasSubstr("warning redial: ignored: REDIAL_FALLBACK"));
  EXPECT_THAT(said.message, HasSubstr("out of attempts"));
}

TEST(CreateChannel, NoPortMeans443UnderTlsAndUnderGrpcsSignature) {
  REQUIRE_OWN_NETWORK();
  const Variable log("REDIAL_LOG", "off");
  Authority authority;
  ServerOptions settings;
  settings.certificate = authority.Issue(std::string("IP:") + kHostA);
  const Server secure(kHostA + std::string(":443"), settings);
  const Server plain(kHostB + std::string(":443"));
  Options options = Quiet();
  EXPECT_TRUE(absl::IsInvalidArgument(Connect(kHostB, options).status()));
  EXPECT_EQ(
      Say(*Echo::NewStub(redial::CreateChannel(kHostB, grpc::InsecureChannelCredentials()))).code,
      StatusCode::OK);
  options.tls.emplace().ca_file = authority.file();
  EXPECT_EQ(Say(OpenReady(kHostA, options)).code, StatusCode::OK);
}

// Every form in gRPC's naming document, and the oddities that its parsers let through.
TEST(CreateChannel, DialsWhateverAPlainChannelCan) {
  REQUIRE_OWN_NETWORK();
  const Variable log("REDIAL_LOG", "off");
  const TempDirectory directory;
  const std::string path = directory.Path("a b.sock");
  const std::string escaped = directory.Path("a%20b.sock");
  const std::array<Server, 5> servers = {Server("[::]:443"), Server("[::]:80"), Server("[::]:7000"),
                                         Server("unix:" + escaped), Server("unix-abstract:a%00b")};
  NameServer dns;
  for (const char* name : {"hub.test", "trainer.1", "under_score", "dns"}) dns.Set(name, {kHostA});
  // c-ares 1.18 leaks when the plain channel looks localhost up, unless both families are listed.
  std::ofstream("/etc/hosts", std::ios::app) << kHostA << " a+b\n::1 localhost\n";
  ASSERT_EQ(chdir(directory.Path("").c_str()), 0);
  int dialable = 0;
  for (const std::string& target : std::vector<std::string>{"hub.test",
                                                            "hub.test:",
                                                            "hub.test:7000",
                                                            "HUB.test.:7000",
                                                            "hub.test:http",
                                                            "hub.test:https",
                                                            "hub.test:07000",
                                                            "hub.test:7000/path",
                                                            "hub.test:7000?a=b",
                                                            "hub.test:7000#c",
                                                            "trainer.1:7000",
                                                            "under_score:7000",
                                                            "a+b:7000",
                                                            "hub%2Etest:7000",
                                                            "dns:hub.test",
                                                            "dns:hub.test:7000",
                                                            "dns:/hub.test:7000",
                                                            "dns:///hub.test",
                                                            "dns:///hub.test:7000?a=b",
                                                            "dns:///dns:7000",
                                                            "dns://127.0.0.1/hub.test:7000",
                                                            "dns://127.0.0.1:53/hub.test",
                                                            "dns://127.0.0.1/trainer.1:https",
                                                            "dns:///%5B::1%5D:7000",
                                                            "dns:///[::1]",
                                                            "dns:///::1",
                                                            "::1",
                                                            "[::1]",
                                                            "[::1]:https",
                                                            "127.1:7000",
                                                            "2130706433:7000",
                                                            "127.0.0.1",
                                                            "localhost",
                                                            "localhost:http",
                                                            "[::ffff:127.0.0.1]:7000",
                                                            "ipv4:127.0.0.1",
                                                            "ipv4:127.0.0.1:7000",
                                                            "ipv4:/127.0.0.1:7000",
                                                            "ipv4:///127.0.0.1:7000",
                                                            "ipv4:127.0.0.1:1,127.0.0.1:7000",
                                                            "ipv4:127.0.0.1:7000,",
                                                            "ipv4:127.0.0.1:7000?a=b",
                                                            "ipv6:::1",
                                                            "ipv6:[::1]",
                                                            "ipv6:[::1]:7000",
                                                            "ipv6:%5B::1%5D:7000",
                                                            "ipv6:[::1%25lo]:7000",
                                                            "ipv6:[::1]:1,[::1]:7000",
                                                            "unix:" + path,
                                                            "unix:" + escaped,
                                                            "unix://" + escaped,
                                                            "unix:" + escaped + "?a=b",
                                                            "unix:/no/such," + escaped,
                                                            "unix:a%20b.sock",
                                                            "unix:./a%20b.sock",
                                                            "unix-abstract:a%00b"}) {
    const auto answers = [&](auto make, absl::Duration limit) {
      return Say(*Echo::NewStub(make(target, grpc::InsecureChannelCredentials(), {})), {}, limit);
    };
    if (answers(grpc::CreateCustomChannel, Seconds(1)).code != StatusCode::OK) continue;
    ++dialable;
    const Said said = answers(redial::CreateCustomChannel, Seconds(10));
    EXPECT_EQ(said.code, StatusCode::OK) << target << ": " << said.message;
  }
  EXPECT_GT(dialable, 35);
}

}  // namespace
}  // namespace redial::test
