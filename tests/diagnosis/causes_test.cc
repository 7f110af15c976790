// Every cause, from real sockets.
#include <sys/resource.h>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include "support/certificates.h"
#include "support/network.h"
#include "support/process.h"
#include "support/server.h"

namespace redial::test {
namespace {

#ifdef REDIAL_WITH_OPENSSL
constexpr bool kReadsCertificates = true;
#else
constexpr bool kReadsCertificates = false;
#endif

// Connect and Check must agree. Gives what Connect said.
std::string ExpectCause(const std::string& target, Cause cause, const std::string& hint,
                        Options options = Quiet()) {
  options.max_attempts = 1;
  const absl::Status status = Connect(target, options).status();
  EXPECT_THAT(Message(status), HasSubstr(std::string(Name(cause))));
  for (const Diagnosis& diagnosis :
       {GetDiagnosis(status).value(), Check(target, options).value()}) {
    EXPECT_EQ(diagnosis.cause, cause) << diagnosis.hint;
    EXPECT_THAT(diagnosis.hint, HasSubstr(hint));
  }
  return Message(status);
}

Options Impatient() {
  Options options = Quiet();
  options.attempt_timeout = Milliseconds(400);
  return options;
}

TEST(Cause, Refused) {
  const Port port;
  ExpectCause(port.v4(), Cause::kRefused, port.v4());
  ExpectCause("unix:/no/such.sock", Cause::kRefused, "/no/such.sock");
}

TEST(Cause, BoundElsewhere) {
  const Port port;
  const Server server(port.On("127.0.0.2"));
  ExpectCause(port.v4(), Cause::kBoundElsewhere, port.On("127.0.0.2"));
}

TEST(Cause, TimedOutOnAPeerThatSaysNothing) {
  const Port port;
  const TcpServer silent("127.0.0.1", port.number(), StaySilent);
  ExpectCause(port.v4(), Cause::kTimedOut, "does not answer", Impatient());
  ExpectCause("grpcs://" + port.v4(), Cause::kTimedOut, port.v4(), Impatient());
}

TEST(Cause, NotGrpc) {
  for (const char* greeting : {"HTTP/1.1 400 Bad Request", "SSH-2.0-OpenSSH_9.2"}) {
    const Port port;
    const TcpServer other("::1", port.number(), Answer(greeting + std::string("\r\n\r\n")));
    ExpectCause(port.v4(), Cause::kNotGrpc, greeting);
    ExpectCause("grpcs://" + port.v4(), Cause::kNotGrpc, greeting);
  }
}

TEST(Cause, PeersBytesStayText) {
  const Port port;
  const TcpServer hostile("127.0.0.1", port.number(),
                          Answer("\033[2J\xFF\"{}%s" + std::string(9000, 'x') + "\nforged"));
  const std::string message = ExpectCause(port.v4(), Cause::kNotGrpc, "\\x1b[2J");
  EXPECT_TRUE(std::all_of(message.begin(), message.end(), absl::ascii_isprint));
  EXPECT_LT(message.size(), 400U);
}

TEST(Cause, ClosedByPeer) {
  const Port port;
  const TcpServer forwarder("127.0.0.1", port.number(), HangUp);
  ExpectCause(port.v4(), Cause::kClosedByPeer, port.v4());
  if (kReadsCertificates) ExpectCause("grpcs://" + port.v4(), Cause::kClosedByPeer, port.v4());
}

TEST(Cause, NotServing) {
  const Port port;
  ServerOptions settings;
  settings.health = true;
  Server server(port.v4(), settings);
  server.SetServing("trainer", false);
  Options options = Quiet();
  options.health_service = "trainer";
  ExpectCause(port.v4(), Cause::kNotServing, "\"trainer\" is not serving", options);
  options.health_service = "typo";
  ExpectCause(port.v4(), Cause::kNotServing, "does not know service \"typo\"", options);
}

TEST(Cause, UnknownKeepsTheTextOfGrpc) {
  using std::string_literals::operator""s;
  const Port port;
  // It passes for HTTP/2 until its settings are read.
  const TcpServer broken("127.0.0.1", port.number(), [](int fd) {
    Answer("\0\0\5\4\0\0\0\0\0wrong"s)(fd);
    StaySilent(fd);
  });
  ExpectCause(port.v4(), Cause::kUnknown, "failed to connect to all addresses");
}

// With the roots in a file, and again inside opaque credentials.
class TlsCause : public testing::TestWithParam<bool> {
 protected:
  void Serve(const std::string& certificate, const std::string& client_ca = "") {
    ServerOptions settings;
    settings.certificate = certificate;
    settings.client_ca = client_ca;
    server_.emplace(port_.v6(), settings);  // while 127.0.0.1 refuses
  }
  Options Client(const std::string& certificate = "") const {
    Options options = Quiet();
    Tls tls{authority_.file(), "", "", ""};
    if (!certificate.empty()) tls = {tls.ca_file, certificate + ".pem", certificate + ".key", ""};
    if (GetParam()) {
      options.credentials = grpc::SslCredentials(
          {ReadFile(tls.ca_file), ReadFile(tls.key_file), ReadFile(tls.cert_file)});
    } else {
      options.tls = tls;
    }
    return options;
  }
  // Without OpenSSL the cause may be `unknown`, but never another.
  void Expect(Cause cause, const std::string& hint, const Options& options) const {
    if (!kReadsCertificates) {
      EXPECT_THAT(Check(port_.v4(), options)->cause, testing::AnyOf(cause, Cause::kUnknown));
      return;
    }
    ExpectCause(port_.v4(), cause, hint, options);
    const absl::Status status = Connect(port_.v4(), options).status();
    EXPECT_TRUE(absl::IsFailedPrecondition(status)) << status;
  }

  const Port port_;
  Authority authority_;
  std::optional<Server> server_;
};

TEST_P(TlsCause, NotOffered) {
  Serve("");
  Expect(Cause::kTlsNotOffered, "options.tls", Client());
}

TEST_P(TlsCause, Untrusted) {
  Authority stranger("stranger");
  Serve(stranger.Issue("IP:127.0.0.1"));
  Expect(Cause::kTlsUntrusted, "CN=stranger", Client());
}

TEST_P(TlsCause, UntrustedUnderAnotherAuthorityOfTheSameName) {
  Authority twin;
  Serve(twin.Issue("IP:127.0.0.1"));
  Expect(Cause::kTlsUntrusted, "CN=test-ca", Client());
}

TEST_P(TlsCause, Expired) {
  Serve(authority_.Issue("IP:127.0.0.1", -1));
  Expect(Cause::kTlsExpired, "expired on 20", Client());
}

TEST_P(TlsCause, NameMismatch) {
  Serve(authority_.Issue("DNS:aggregator.test,IP:10.0.0.1"));
  Expect(Cause::kTlsNameMismatch, "aggregator.test, 10.0.0.1, not 127.0.0.1", Client());
}

TEST_P(TlsCause, ClientCertificateMissingOrRejected) {
  Authority stranger("stranger");
  Serve(authority_.Issue("IP:127.0.0.1"), authority_.file());
  const char* option = GetParam() ? "options.credentials" : "tls.cert_file";
  Expect(Cause::kClientCertificateRequired, option, Client());
  Expect(Cause::kClientCertificateRequired, option, Client(stranger.Issue("DNS:worker")));
  EXPECT_EQ(Check(port_.v4(), Client(authority_.Issue("DNS:worker")))->address, port_.v6());
}

INSTANTIATE_TEST_SUITE_P(With, TlsCause, testing::Bool(),
                         [](const auto& opaque) { return opaque.param ? "Credentials" : "Files"; });

TEST(Cause, TlsRequired) {
  const Port port;
  Authority authority;
  ServerOptions settings;
  settings.certificate = authority.Issue("IP:127.0.0.1");
  const Server server(port.v4(), settings);
  ExpectCause(port.v4(), kReadsCertificates ? Cause::kTlsRequired : Cause::kClosedByPeer, "TLS");
}

TEST(Cause, NameNotFoundAndDnsUnavailable) {
  REQUIRE_OWN_NETWORK();
  ExpectCause("ps-0.test:1", Cause::kDnsUnavailable, "ps-0.test");
  NameServer dns;
  ExpectCause("ps-0.test:1", Cause::kNameNotFound, "ps-0.test");
  dns.silent = true;
  ExpectCause("ps-0.test:1", Cause::kDnsUnavailable, "no answer", Impatient());
}

TEST(Cause, TimedOutAndUnreachable) {
  REQUIRE_OWN_NETWORK();
  ExpectCause("198.51.100.1:1", Cause::kUnreachable, "198.51.100.1:1");
  Firewall("tcp dport 1 drop");
  ExpectCause(kHostA + std::string(":1"), Cause::kTimedOut, "firewall", Impatient());
}

TEST(Cause, ProxyFailedAndItsPasswordIsNotShown) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  setenv("https_proxy", ("http://user:hunter2@" + port.v4()).c_str(), 1);
  ExpectCause("ps-0.test:1", Cause::kProxyFailed, "https_proxy, cannot be reached");
  const TcpServer echoing("127.0.0.1", port.number(), [](int fd) {
    const bool signed_in =
        Receive(fd).find(absl::Base64Escape("user:hunter2")) != std::string::npos;
    Send(fd, signed_in ? "HTTP/1.1 403 hunter2\r\n\r\n" : "HTTP/1.1 407 Who?\r\n\r\n");
  });
  ExpectCause("ps-0.test:1", Cause::kProxyFailed, "HTTP 403");
  Options options = Quiet();
  options.max_attempts = 1;
  EXPECT_THAT(Connect("ps-0.test:1", options).status().ToString(),
              AllOf(HasSubstr("adding ps-0.test to no_proxy"), Not(HasSubstr("hunter2"))));
}

TEST(Cause, OutOfDescriptors) {
  const Port port;
  ServerProcess server(port.v4());
  server.Listen();
  const Connection first = OpenReady(port.v4());
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit few = {static_cast<rlim_t>(CountDescriptors()) + 30, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  Options options = Quiet();
  options.max_attempts = 3;
  options.backoff = Backoff::Local();
  const absl::Status status = ConnectAll(std::vector(60, port.v4()), options).status();
  setrlimit(RLIMIT_NOFILE, &before);
  EXPECT_THAT(Message(status), AllOf(HasSubstr("out_of_resources"),
                                     HasSubstr("limit is " + std::to_string(few.rlim_cur))));
}

TEST(Warning, TwoProcessesShareAPort) {
  const Port port;
  ServerProcess one(port.v4());
  one.Listen();
  EXPECT_EQ(OpenReady(port.v4()).diagnosis().warning, "");
  ServerProcess two(port.v4());
  two.Listen();
  Recorder recorder;
  const Connection connection = OpenReady(port.v4(), recorder.options());
  for (const std::string& warning : {connection.diagnosis().warning, Check(port.v4())->warning,
                                     recorder.Await(Event::Type::kReady).warning}) {
    EXPECT_THAT(warning, HasSubstr("2 listeners share " + port.v4()));
  }
}

TEST(Warning, OneProcessWithSeveralListenersIsNormal) {
  const Port port;
  const Server one(port.v4());
  const Server two(port.v4());
  EXPECT_EQ(OpenReady(port.v4()).diagnosis().warning, "");
}

}  // namespace
}  // namespace redial::test
