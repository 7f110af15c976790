// Servers behind real nginx and HAProxy.
#include <unistd.h>

#include <absl/strings/str_replace.h>

#include "diagnosis/expect_cause.h"
#include "route/address.h"
#include "runtime/system.h"
#include "support/calls.h"
#include "support/certificates.h"
#include "support/process.h"
#include "support/server.h"
#include "tls/tls_session.h"

namespace redial::test {
namespace {

using grpc::StatusCode;
using Type = Event::Type;

// In a configuration, FRONT and BACK are addresses, CERT a file with a chain and its key, and CA
// the authority's.
class Front : public testing::Test {
 protected:
  void Nginx(const std::string& server) {
    std::string paths;
    for (const char* kind : {"client_body", "proxy", "fastcgi", "uwsgi", "scgi"})
      paths += kind + std::string("_temp_path .;");
    Run("nginx -e /dev/null -p . -c",
        "daemon off; master_process off; pid pid; events {} http { access_log off; " + paths +
            "ssl_certificate CERT; ssl_certificate_key CERT; server { " + server + " } }");
  }
  void Haproxy(const std::string& listen) {
    Run("haproxy -q -db -f",
        "defaults\n timeout connect 1s\n timeout client 30s\n timeout server 30s\n retries "
        "0\nlisten front\n" +
            listen + "\n");
  }

  Options Secure(Options options = Quiet()) const {
    options.tls.emplace().ca_file = authority_.file();
    return options;
  }
  static Options Healthy(Options options = Quiet()) {
    options.health_service = "";
    return options;
  }
  Options Mutual(Options options) {
    const std::string client = authority_.Issue("DNS:worker.test");
    options.tls = {authority_.file(), client + ".pem", client + ".key", ""};
    return options;
  }

  const Port front_;
  const Port back_;
  const TempDirectory directory_;
  Authority authority_;

 private:
  void Run(const std::string& command, const std::string& configuration) {
    process_.reset();
    const std::string leaf = authority_.Issue("IP:127.0.0.1");
    directory_.Write(
        "front.conf",
        absl::StrReplaceAll(configuration,
                            {{"FRONT", front_.v4()},
                             {"BACK", back_.v4()},
                             {"CA", authority_.file()},
                             {"CERT", directory_.Write("both.pem", ReadFile(leaf + ".pem") +
                                                                       ReadFile(leaf + ".key"))}}));
    process_.emplace(std::vector<std::string>{
        "sh", "-c", "PATH=$PATH:/usr/sbin; cd \"$0\"; exec " + command + " \"$PWD/front.conf\"",
        directory_.Path("")});
    const internal::Address address = *internal::Address::FromIp("127.0.0.1", front_.number());
    ASSERT_TRUE(Eventually([&] {
      return connect(internal::Fd(socket(AF_INET, SOCK_STREAM, 0)).get(), address.data(),
                     address.size()) == 0;
    }));
  }

  std::optional<Process> process_;
};

TEST_F(Front, WithNoBackendIsNotHealthyAndFailsACheck) {
  Nginx("listen FRONT http2; location / { grpc_pass grpc://BACK; }");
  ExpectCause(front_.v4(), Cause::kNoBackend, "HTTP 502", Healthy());
  EXPECT_EQ(Check(front_.v4())->cause, Cause::kNoBackend);
  EXPECT_TRUE(Connect(front_.v4(), Quiet()).ok());  // a plain wait sends no call
  Haproxy(" mode http\n bind FRONT proto h2\n server one BACK proto h2");
  ExpectCause(front_.v4(), Cause::kNoBackend, "HTTP 503", Healthy());
}

TEST_F(Front, ThatFailsACallIsNamedAfterGrpcsOwnText) {
  const auto expect = [&](const Request& request, StatusCode code, const char* stock, Cause cause) {
    const grpc::Status status = Call(kStyles[0], OpenReady(front_.v4()).channel(), request);
    EXPECT_EQ(status.error_code(), code);
    EXPECT_THAT(status.error_message(),
                testing::ContainsRegex(stock + (".*" + std::string(Name(cause)))));
    EXPECT_EQ(GetDiagnosis(status).value().cause, cause);
  };
  Nginx("listen FRONT http2; location / { grpc_pass grpc://BACK; }");
  expect({}, StatusCode::UNAVAILABLE, "status: 502", Cause::kNoBackend);
  const Server server(back_.v4());
  expect(WithPayload(std::string(size_t{2} << 20, 'w')), StatusCode::UNKNOWN, "status: 413",
         Cause::kTooLarge);
  Nginx("listen FRONT http2; grpc_read_timeout 500ms; location / { grpc_pass grpc://BACK; }");
  const Connection connection = OpenReady(front_.v4());
  grpc::ClientContext context;
  const auto stream = Echo::NewStub(connection.channel())->Listen(&context, Blocking());
  for (Response response; stream->Read(&response);) {
  }
  EXPECT_THAT(stream->Finish().error_message(),
              testing::ContainsRegex("(error code 2|Reset stream).*stream_reset.*idle.* timeout"));
}

TEST_F(Front, WithNoRouteOrARefusalIsNotHealthyAndWarnsInACheck) {
  for (const auto& [status, cause] :
       {std::pair("404", Cause::kNoBackend), std::pair("403", Cause::kPermissionDenied)}) {
    Nginx(std::string("listen FRONT http2; return ") + status + ";");
    ExpectCause(front_.v4(), cause, status, Healthy());
    const Diagnosis checked = Check(front_.v4()).value();
    EXPECT_EQ(checked.cause, std::nullopt);
    EXPECT_THAT(checked.warning, HasSubstr(status));
  }
}

TEST_F(Front, BackendThatRestartsIsAnOutageUnderFollowHealth) {
  Nginx("listen FRONT http2; location / { grpc_pass grpc://BACK; }");
  ServerOptions settings;
  settings.health = true;
  std::optional<Server> server(std::in_place, back_.v4(), settings);
  Recorder recorder;
  Options options = Healthy(recorder.options());
  options.follow_health = true;
  const Connection connection = OpenReady(front_.v4(), options);
  server.reset();
  recorder.Await(Type::kLost);
  PendingCall call(connection.channel());
  ASSERT_TRUE(Eventually([&] { return connection.diagnosis().cause == Cause::kNoBackend; }));
  server.emplace(back_.v4(), settings);
  EXPECT_EQ(call.Get().code, StatusCode::OK);
  EXPECT_EQ(connection.counters().connections, 2);
}

TEST_F(Front, ThatAnswers400IsBlamedOnACertificateOnlyIfItAsksForOne) {
  Nginx("listen FRONT ssl http2; location / { return 400; }");
  ExpectCause(front_.v4(), Cause::kUnknown, "HTTP 400", Healthy(Secure()));
  Nginx("listen FRONT ssl http2; ssl_client_certificate CA; ssl_verify_client on;");
  ExpectCause(front_.v4(), Cause::kClientCertificateRequired, "asks for", Healthy(Secure()));
}

TEST_F(Front, ThatAnswersAsEnvoyDoesWithNoRouteIsReadyWithAWarning) {
  const std::string answer =
      "listen FRONT http2; default_type application/grpc; location / { add_header grpc-status 12; "
      "add_header server istio-envoy; UPSTREAM return 200; }";
  Nginx(absl::StrReplaceAll(answer, {{"UPSTREAM", ""}}));
  const Diagnosis unrouted = *Check(front_.v4());
  EXPECT_EQ(unrouted.cause, std::nullopt) << unrouted.hint;
  EXPECT_THAT(unrouted.warning, HasSubstr("no route"));
  Nginx(absl::StrReplaceAll(answer, {{"UPSTREAM", "add_header x-envoy-upstream-service-time 1;"}}));
  EXPECT_EQ(Check(front_.v4())->warning, "");
}

TEST_F(Front, AddsTheProxyProtocol) {
  const Server server(back_.v4());
  Haproxy(" mode tcp\n bind FRONT\n server one BACK send-proxy");
  for (int round = 0; round < 10; ++round)
    EXPECT_THAT(Check(front_.v4())->hint, HasSubstr("PROXY protocol"));
}

TEST_F(Front, LacksAlpnOrHttp2) {
  const Server server(back_.v4());
  Haproxy(" mode tcp\n bind FRONT ssl crt CERT\n server one BACK");
  ExpectCause(front_.v4(), Cause::kNotGrpc, "ALPN", Secure());
  Nginx("listen FRONT ssl;");
  ExpectCause(front_.v4(), Cause::kNotGrpc, "HTTP/2", Secure());
}

TEST_F(Front, HasNoVersionOrCipherInCommon) {
  for (const auto& [settings, hint] :
       {std::pair("ssl_protocols TLSv1.1; ssl_ciphers DEFAULT:@SECLEVEL=0;", "version"),
        std::pair("ssl_protocols TLSv1.2; ssl_ciphers ECDHE-ECDSA-AES128-CCM;", "cipher")}) {
    Nginx(std::string("listen FRONT ssl http2; ") + settings);
    ExpectCause(front_.v4(), Cause::kTlsIncompatible, hint, Secure());
    EXPECT_TRUE(absl::IsFailedPrecondition(Connect(front_.v4(), Secure()).status()));
  }
}

TEST_F(Front, MutualTlsTerminatorWithALateBackendIsWaitedFor) {
  Haproxy(
      " mode tcp\n bind FRONT ssl crt CERT alpn h2 ca-file CA verify required\n server one BACK");
  Recorder recorder;
  const Options from_files = Mutual(recorder.options());
  Options opaque = Quiet();
  opaque.credentials =
      grpc::SslCredentials({ReadFile(authority_.file()), ReadFile(from_files.tls->key_file),
                            ReadFile(from_files.tls->cert_file)});
  const std::array connections = {Open(front_.v4(), from_files), Open(front_.v4(), opaque)};
  recorder.Await(Type::kAttemptFailed, Cause::kClosedByPeer);
  AwaitAttempts(connections[1], 2);
  EXPECT_TRUE(absl::IsFailedPrecondition(Connect(front_.v4(), Secure()).status()));
  const Server server(back_.v4());
  for (const Connection& connection : connections) EXPECT_TRUE(connection.Wait().ok());
}

TEST_F(Front, PortThatServesBothKindsIsWaitedForByEach) {
  const Port inner;
  Haproxy(
      " mode tcp\n bind FRONT\n tcp-request inspect-delay 1s\n tcp-request content accept if { "
      "req.len gt 5 }\n"
      " use_backend secure if { req.ssl_hello_type 1 }\n server one BACK\nbackend secure\n mode "
      "tcp\n server inner " +
      inner.v4() + "\nlisten inner\n mode tcp\n bind " + inner.v4() +
      " ssl crt CERT alpn h2\n server one BACK");
  const std::array connections = {Open(front_.v4()), Open(front_.v4(), Secure())};
  for (const Connection& connection : connections) AwaitAttempts(connection, 3);
  const Server server(back_.v4());
  for (const Connection& connection : connections) EXPECT_EQ(Say(connection).code, StatusCode::OK);
}

TEST_F(Front, ThatIsNotVerifiedIsNotShownTheClientsCertificate) {
  const Port witness;
  const TcpServer shown_one("127.0.0.1", witness.number(), HangUp);
  Haproxy(
      " mode tcp\n bind FRONT ssl crt CERT alpn h2 ca-file CA verify optional\n use_backend "
      "witness if { ssl_c_used }\n"
      "backend witness\n mode tcp\n server one " +
      witness.v4());
  const Authority stranger("stranger");
  Options untrusted = Mutual(Quiet());
  const Options verified = untrusted;
  untrusted.tls->ca_file = stranger.file();
  EXPECT_EQ(Check(front_.v4(), untrusted)->cause, Cause::kTlsUntrusted);
  EXPECT_EQ(shown_one.accepted(), 0U);
  // gRPC itself checks the name only after the handshake, so this one is asked of the probe alone.
  internal::Handshake facts;
  const internal::Pems pems = internal::ReadPems(*verified.tls, kPatience).value();
  const auto client = internal::TlsClient::Make(&pems);
  for (const char* name : {"other.test", "127.0.0.1"}) {
    const auto session = client->Start(name, &(facts = {}));
    const internal::Address address = *internal::Address::FromIp("127.0.0.1", front_.number());
    const internal::Fd fd(socket(AF_INET, SOCK_STREAM, 0));
    ASSERT_EQ(connect(fd.get(), address.data(), address.size()), 0);
    for (session->Read(""); !facts.finished && !session->ended(); session->Read(Receive(fd.get())))
      Send(fd.get(), session->TakeBytesToSend());
    EXPECT_EQ(facts.sent_certificate, *name == '1');
  }
}

}  // namespace
}  // namespace redial::test
