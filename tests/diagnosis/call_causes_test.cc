// Calls that fail on a real connection, and hints that need a real network.
#include <grpcpp/security/credentials.h>

#include "diagnosis/expect_cause.h"
#include "support/calls.h"
#include "support/certificates.h"
#include "support/name_server.h"
#include "support/network.h"
#include "support/server.h"
#include "support/sockets.h"

namespace redial::test {
namespace {

using grpc::StatusCode;

TEST(CallCause, LimitOnSizeSaysWhoseItIsAndIsLoggedOnce) {
  const Port port;
  ServerOptions settings;
  settings.arguments["grpc.max_receive_message_length"] = 2000;
  const Server server(port.v4(), settings);
  Recorder recorder;
  Options options = recorder.options();
  options.max_receive_message_bytes = 1000;
  const Connection connection = OpenReady(port.v4(), options);
  for (const auto& [size, hint] : {std::pair(3000, "2000 bytes is the server's"),
                                   std::pair(1500, "This client has a limit of 1000")}) {
    const grpc::Status status =
        Call(kStyles[0], connection.channel(), WithPayload(std::string(size, 'w')));
    EXPECT_EQ(status.error_code(), StatusCode::RESOURCE_EXHAUSTED);
    EXPECT_THAT(status.error_message(), AllOf(HasSubstr("larger than max"), HasSubstr(hint)));
    EXPECT_EQ(GetDiagnosis(status).value().cause, Cause::kTooLarge);
  }
  grpc::ClientContext context;
  context.AddMetadata("a", std::string(20000, 'b'));
  EXPECT_THAT(Call(kStyles[0], connection.channel(), {}, &context).error_message(),
              HasSubstr("over the server's limit"));
  connection.Close();
  // gRPC 1.51 drops the connection over the last call's metadata, on a plain channel too. redial
  // may or may not have replaced that connection before Close().
  std::vector<Event::Type> types = recorder.types();
  if (types.size() == 3 && types.back() == Event::Type::kRecovered) types.pop_back();
  EXPECT_THAT(types, ElementsAre(Event::Type::kReady, Event::Type::kCallFailed));
}

std::shared_ptr<grpc::CallCredentials> TokenAfter(const std::shared_future<void>& ready) {
  struct Plugin : grpc::MetadataCredentialsPlugin {
    explicit Plugin(std::shared_future<void> ready) : ready(std::move(ready)) {}
    grpc::Status GetMetadata(grpc::string_ref /*url*/, grpc::string_ref /*method*/,
                             const grpc::AuthContext& /*channel*/,
                             std::multimap<std::string, std::string>* /*metadata*/) override {
      ready.wait();
      return grpc::Status::OK;
    }

    const std::shared_future<void> ready;
  };
  return grpc::MetadataCredentialsFromPlugin(std::make_unique<Plugin>(ready));
}

TEST(CallCause, StuckCredentialsAreToldFromASlowServerWhereverTheyAreGiven) {
  const Port port;
  Authority authority;
  ServerOptions settings;
  settings.certificate = authority.Issue("IP:127.0.0.1");
  const Server server(port.v4(), settings);
  const auto tls = grpc::SslCredentials({ReadFile(authority.file()), "", ""});
  for (const std::string place : {"options", "channel", "call"}) {
    std::promise<void> fetched;
    const auto token = TokenAfter(fetched.get_future().share());
    Options options = Quiet();
    options.credentials = place == "channel" ? grpc::CompositeChannelCredentials(tls, token) : tls;
    if (place == "options") options.call_credentials = token;
    const Connection connection = OpenReady(port.v4(), options);
    const auto time_out = [&] {
      grpc::ClientContext context;
      context.set_deadline(absl::ToChronoTime(absl::Now() + Milliseconds(500)));
      if (place == "call") context.set_credentials(token);
      const grpc::Status status = Call(kStyles[0], connection.channel(), Blocking(), &context);
      EXPECT_EQ(status.error_code(), StatusCode::DEADLINE_EXCEEDED);
      EXPECT_EQ(context.credentials(), place == "call" ? token : nullptr);
      return GetDiagnosis(status).value_or(Diagnosis{}).cause;
    };
    EXPECT_EQ(time_out(), Cause::kCredentialsStuck) << place;
    fetched.set_value();
    EXPECT_EQ(time_out(), std::nullopt) << place;
  }
}

TEST(Hint, PortThatWantsHttp1SaysSoWithAGoaway) {
  using namespace std::string_literals;  // NOLINT(google-build-using-namespace)
  const Port port;
  const TcpServer server("127.0.0.1", port.number(), [](int fd) {
    Receive(fd);
    Send(fd, "\0\0\x08\7\0\0\0\0\0"s + std::string(7, '\0') + "\x0d");
  });
  ExpectCause(port.v4(), Cause::kNotGrpc, "HTTP_1_1_REQUIRED");
}

TEST(Hint, SpeaksOfWhatTheUserWrote) {
  REQUIRE_OWN_NETWORK();
  ExpectCause("0.0.0.0:80", Cause::kRefused, "0.0.0.0 is an address for a server to listen on");
  Options brief = Quiet();
  brief.attempt_timeout = Seconds(1);
  EXPECT_THAT(Check("dns://192.0.2.10/hub.test:80", brief)->hint, HasSubstr("192.0.2.10"));
  Shell("echo search a.test b.test >>/etc/resolv.conf");
  const NameServer names;
  ExpectCause("hub:80", Cause::kNameNotFound, "search list (a.test, b.test)");
}

TEST(Hint, TellsOfTrafficThatIsRedirectedToASidecar) {
  REQUIRE_OWN_NETWORK();
  Shell(
      "ip route add 198.51.100.0/24 dev lo src 192.0.2.10 && nft 'add table ip mesh; "
      "add chain ip mesh out { type nat hook output priority -100; }; "
      "add rule ip mesh out ip daddr 198.51.100.1 tcp dport 80 redirect to :15001; "
      "add rule ip mesh out ip daddr 198.51.100.2 tcp dport 80 reject with tcp reset'");
  const std::string past_the_mesh = ExpectCause("198.51.100.2:80", Cause::kRefused, "100.2:80");
  EXPECT_THAT(past_the_mesh, Not(HasSubstr("sidecar")));
  ExpectCause("198.51.100.1:80", Cause::kRefused, "sidecar");
  EXPECT_THAT(Check(std::string(kHostA) + ":80")->hint, Not(HasSubstr("sidecar")));
}

}  // namespace
}  // namespace redial::test
