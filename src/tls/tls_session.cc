#include "tls/tls_session.h"

#ifdef REDIAL_WITH_OPENSSL

#include <array>
#include <cstdlib>

#include <absl/strings/str_cat.h>

#include "tls/x509_facts.h"

namespace redial::internal {
namespace {

// Returns the contents of the first usable file among those from which gRPC takes its default
// roots.
std::string ReadDefaultRoots() {
  const char* chosen = std::getenv("GRPC_DEFAULT_SSL_ROOTS_FILE_PATH");
  for (const char* path :
       {chosen != nullptr ? chosen : "", "/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
    Tls tls;
    tls.ca_file = path;
    const absl::StatusOr<Pems> pems = ReadPems(tls, absl::ZeroDuration());
    if (pems.ok() && !pems->roots.empty()) return pems->roots;
  }
  return "";
}

const std::vector<Owned<X509>>& DefaultRoots() {
  static const auto* const kRoots = new std::vector(ParseCertificates(ReadDefaultRoots()));
  return *kRoots;
}

struct OpenSslClient : TlsClient {
  explicit OpenSslClient(const Pems* pems)
      : given_roots(ParseCertificates(pems != nullptr ? pems->roots : "")),
        roots(pems != nullptr && pems->roots.empty() ? DefaultRoots() : given_roots) {
    X509_STORE* store = SSL_CTX_get_cert_store(context.get());
    // As in gRPC, any certificate of the chain may serve as the trust anchor.
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    for (const Owned<X509>& root : roots) X509_STORE_add_cert(store, root.get());
    if (pems != nullptr && !pems->chain.empty()) {
      chain = ParseCertificates(pems->chain);
      key = ParseKey(pems->key);
      const Owned<SSL> scratch(SSL_new(context.get()));
      weak = !Install(scratch.get());
    }
    ERR_clear_error();
  }

  // Sets the client's certificate and key on `ssl`. Returns false if OpenSSL refuses them.
  bool Install(SSL* ssl) const {
    bool installed = !chain.empty() && SSL_use_certificate(ssl, chain[0].get()) == 1 &&
                     SSL_use_PrivateKey(ssl, key.get()) == 1;
    for (size_t i = 1; installed && i < chain.size(); ++i)
      installed = SSL_add1_chain_cert(ssl, chain[i].get()) == 1;
    return installed;
  }

  std::unique_ptr<TlsSession> Start(const std::string& server_name,
                                    Handshake* facts) const override;

  const Owned<SSL_CTX> context{SSL_CTX_new(TLS_client_method())};
  const std::vector<Owned<X509>> given_roots;
  const std::vector<Owned<X509>>& roots;
  std::vector<Owned<X509>> chain;
  Owned<EVP_PKEY> key;
  bool weak = false;
};

class OpenSslSession : public TlsSession {
 public:
  OpenSslSession(const OpenSslClient& client, std::string server_name, Handshake* facts)
      : client_(client),
        server_name_(std::move(server_name)),
        facts_(*facts),
        ssl_(SSL_new(client.context.get())) {
    SSL* ssl = ssl_.get();
    facts_.own.weak = client.weak;
    SSL_set_app_data(ssl, this);
    SSL_set_verify(ssl, SSL_VERIFY_PEER, OnCertificate);
    SSL_set_cert_cb(ssl, OnCertificateRequest, nullptr);
    SSL_set_msg_callback(ssl, OnMessage);
    SSL_set_alpn_protos(ssl, reinterpret_cast<const unsigned char*>("\2h2"), 3);
    if (!server_name_.empty() && !Address::FromIp(server_name_, 0)) {
      SSL_set_tlsext_host_name(ssl, server_name_.c_str());
    }
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_connect_state(ssl);
  }

  std::string Read(absl::string_view received) override {
    SSL* ssl = ssl_.get();
    ERR_clear_error();
    BIO_write(SSL_get_rbio(ssl), received.data(), static_cast<int>(received.size()));
    int result = SSL_do_handshake(ssl);
    if (result == 1 && !facts_.finished) OnFinished();
    std::string text;
    std::array<char, 1024> block;
    while (facts_.finished && (result = SSL_read(ssl, block.data(), block.size())) > 0) {
      text.append(block.data(), result);
      facts_.accepted = true;
    }
    if (SSL_get_error(ssl, result) != SSL_ERROR_WANT_READ) {
      const char* reason = ERR_reason_error_string(ERR_peek_error());
      facts_.error = reason != nullptr ? reason : "";
      ended_ = true;
    }
    ERR_clear_error();
    return text;
  }

  void Write(absl::string_view text) override {
    if (!text.empty()) SSL_write(ssl_.get(), text.data(), static_cast<int>(text.size()));
    ERR_clear_error();
  }

  std::string TakeBytesToSend() override { return Drain(SSL_get_wbio(ssl_.get())); }
  bool ended() const override { return ended_; }

 private:
  static OpenSslSession& Of(const SSL* ssl) {
    return *static_cast<OpenSslSession*>(SSL_get_app_data(ssl));
  }

  static int OnCertificate(int ok, X509_STORE_CTX* verification) {
    OpenSslSession& self = Of(static_cast<SSL*>(
        X509_STORE_CTX_get_ex_data(verification, SSL_get_ex_data_X509_STORE_CTX_idx())));
    std::optional<Certificate>& shown = self.facts_.certificate;
    if (!shown) {
      shown = DescribeCertificate(X509_STORE_CTX_get0_cert(verification), self.server_name_);
      shown->roots_known = !self.client_.roots.empty();
      self.verified_ = shown->name_matches;
    }
    if (ok == 0) {
      AddFault(verification, self.client_.roots, *shown);
      self.verified_ = false;
    }
    return 1;
  }

  static int OnCertificateRequest(SSL* ssl, void* /*unused*/) {
    OpenSslSession& self = Of(ssl);
    self.facts_.wants_certificate = true;
    if (self.verified_ && !self.client_.chain.empty() && !self.client_.weak) {
      self.facts_.own = DescribeOwn(self.client_.chain, SSL_get_client_CA_list(ssl));
      self.facts_.sent_certificate = self.client_.Install(ssl);
    }
    return 1;
  }

  static void OnMessage(int sent, int /*version*/, int type, const void* bytes, size_t size,
                        SSL* ssl, void* /*unused*/) {
    const auto* message = static_cast<const unsigned char*>(bytes);
    if (sent != 0 || size < 2) return;
    Handshake& facts = Of(ssl).facts_;
    // A server issues a ticket only to a client that it has accepted.
    if (type == SSL3_RT_HANDSHAKE && message[0] == SSL3_MT_NEWSESSION_TICKET) facts.accepted = true;
    if (type == SSL3_RT_ALERT && message[1] != SSL_AD_CLOSE_NOTIFY)
      facts.alert = message[1] == SSL_AD_CERTIFICATE_REQUIRED
                        ? "certificate required"
                        : SSL_alert_desc_string_long(message[1]);
  }

  void OnFinished() {
    facts_.finished = true;
    facts_.agreed =
        absl::StrCat(SSL_get_version(ssl_.get()), " with ", SSL_get_cipher_name(ssl_.get()));
    // Before TLS 1.3, a finished handshake shows that the server has accepted the client. From 1.3
    // on it does not, because the client finishes before the server has seen the client's
    // certificate.
    if (SSL_version(ssl_.get()) < TLS1_3_VERSION) facts_.accepted = true;
  }

  const OpenSslClient& client_;
  const std::string server_name_;
  Handshake& facts_;
  const Owned<SSL> ssl_;
  bool verified_ = false;
  bool ended_ = false;
};

std::unique_ptr<TlsSession> OpenSslClient::Start(const std::string& server_name,
                                                 Handshake* facts) const {
  return std::make_unique<OpenSslSession>(*this, server_name, facts);
}

}  // namespace

std::shared_ptr<const TlsClient> TlsClient::Make(const Pems* pems) {
  return OpenSslWorks() ? std::make_shared<OpenSslClient>(pems) : nullptr;
}

}  // namespace redial::internal

#else

std::shared_ptr<const redial::internal::TlsClient> redial::internal::TlsClient::Make(
    const Pems* /*pems*/) {
  return nullptr;
}

#endif
