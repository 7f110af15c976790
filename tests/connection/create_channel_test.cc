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

}  // namespace
}  // namespace redial::test
