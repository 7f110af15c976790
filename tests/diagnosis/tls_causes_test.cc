// The TLS causes, from real gRPC servers.
#include "diagnosis/expect_cause.h"
#include "support/certificates.h"
#include "support/server.h"

namespace redial::test {
namespace {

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
  // Without OpenSSL the cause may be vaguer, but is never another.
  void Expect(Cause cause, const std::string& hint, const Options& options) const {
    if (!kReadsCertificates) {
      const auto vaguer = cause == Cause::kTlsExpired ? Cause::kTlsUntrusted : Cause::kUnknown;
      EXPECT_THAT(Check(port_.v4(), options)->cause, testing::AnyOf(cause, vaguer));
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
  Expect(Cause::kTlsNotOffered, GetParam() ? "insecure channel" : "options.tls", Client());
}

TEST_P(TlsCause, Untrusted) {
  Authority stranger("stranger");
  Serve(stranger.Issue("IP:127.0.0.1"));
  Expect(Cause::kTlsUntrusted, "CN=stranger", Client());
}

TEST_P(TlsCause, UntrustedUnderAnotherAuthorityOfTheSameName) {
  Authority twin;
  Serve(twin.Issue("IP:127.0.0.1"));
  Expect(Cause::kTlsUntrusted, GetParam() ? "CN=test-ca" : "same name, but another key", Client());
}

TEST_P(TlsCause, Expired) {
  Authority::Request request;
  request.until = -absl::Hours(24);
  Serve(authority_.Issue("IP:127.0.0.1", request));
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

TEST_P(TlsCause, CertificateForClientsOnly) {
  Authority::Request request;
  request.usage = "clientAuth";
  Serve(authority_.Issue("IP:127.0.0.1", request));
  Expect(Cause::kTlsUntrusted, "serverAuth", Client());
}

TEST_P(TlsCause, AddressOnlyInTheCommonName) {
  Authority::Request request;
  request.common_name = "127.0.0.1";
  Serve(authority_.Issue("", request));
  Expect(Cause::kTlsNameMismatch, "subjectAltName IP:127.0.0.1", Client());
}

TEST_P(TlsCause, CertificateThatBecomesValidWithinTheWaitIsWaitedFor) {
  Authority::Request request;
  request.from = absl::Hours(1);
  Serve(authority_.Issue("IP:127.0.0.1", request));
  Expect(Cause::kTlsExpired, "is not valid until", Client());
  request.from = Seconds(2);
  Serve(authority_.Issue("IP:127.0.0.1", request));
  EXPECT_TRUE(Connect(port_.v4(), Client()).ok());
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

#ifdef REDIAL_WITH_OPENSSL
TEST(Cause, DefectInTheClientsOwnCertificateIsNamed) {
  const Port port;
  Authority authority;
  Authority stranger("stranger");
  ServerOptions settings;
  settings.certificate = authority.Issue("IP:127.0.0.1");
  settings.client_ca = authority.file();
  const Server server(port.v4(), settings);
  Authority::Request expired;
  expired.until = -absl::Hours(24);
  Authority::Request for_servers;
  for_servers.usage = "serverAuth";
  for (const auto& [client, defect] :
       {std::pair(authority.Issue("DNS:w", expired), "expired on"),
        std::pair(authority.Issue("DNS:w", for_servers), "clientAuth"),
        std::pair(stranger.Issue("DNS:w"), "CN=stranger")}) {
    Options options = Quiet();
    options.tls = {authority.file(), client + ".pem", client + ".key", ""};
    ExpectCause(port.v4(), Cause::kClientCertificateRequired, defect, options);
  }
}
#endif

}  // namespace
}  // namespace redial::test
