#include "diagnosis/tls_session.h"

#ifdef REDIAL_WITH_OPENSSL

#include <arpa/inet.h>

#include <array>
#include <ctime>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <openssl/x509v3.h>

#include "diagnosis/reply.h"
#include "options/openssl.h"
#include "options/plan.h"
#include "target/text.h"

namespace redial::internal {
namespace {

std::string Drain(BIO* bio) {
  std::string bytes(BIO_ctrl_pending(bio), '\0');
  BIO_read(bio, bytes.data(), static_cast<int>(bytes.size()));
  return bytes;
}

std::string Describe(const X509_NAME* name) {
  const Owned<BIO> bio(BIO_new(BIO_s_mem()));
  X509_NAME_print_ex(bio.get(), name, 0, XN_FLAG_RFC2253);
  return Printable(Drain(bio.get()), 120);
}

std::string Describe(const ASN1_TIME* time) {
  std::tm parts{};
  ASN1_TIME_to_tm(time, &parts);
  return absl::FormatTime("%Y-%m-%d %H:%M UTC", absl::FromTM(parts, absl::UTCTimeZone()),
                          absl::UTCTimeZone());
}

absl::string_view Bytes(const ASN1_STRING* text) {
  return {reinterpret_cast<const char*>(ASN1_STRING_get0_data(text)),
          static_cast<size_t>(ASN1_STRING_length(text))};
}

std::string Names(X509* certificate) {
  auto* all = static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr));
  std::vector<std::string> names;
  for (int i = 0; i < sk_GENERAL_NAME_num(all); ++i) {
    const GENERAL_NAME* name = sk_GENERAL_NAME_value(all, i);
    if (name->type == GEN_DNS) names.emplace_back(Bytes(name->d.dNSName));
    if (name->type != GEN_IPADD) continue;
    const absl::string_view ip = Bytes(name->d.iPAddress);
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (ip.size() != 4 && ip.size() != 16) continue;
    names.emplace_back(
        inet_ntop(ip.size() == 4 ? AF_INET : AF_INET6, ip.data(), text.data(), text.size()));
  }
  GENERAL_NAMES_free(all);
  return names.empty() ? Describe(X509_get_subject_name(certificate))
                       : Printable(absl::StrJoin(names, ", "), 200);
}

class OpenSslSession : public TlsSession {
 public:
  OpenSslSession(const Plan& plan, Handshake* facts) : facts_(facts) {
    SSL_CTX* context = context_.get();
    for (const auto& root : ParseCertificates(plan.pems.pem_root_certs)) {
      X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root.get());
    }
    for (const auto& link : ParseCertificates(plan.pems.pem_cert_chain)) {
      if (SSL_CTX_get0_certificate(context) == nullptr) {
        SSL_CTX_use_certificate(context, link.get());
        SSL_CTX_use_PrivateKey(context, ParseKey(plan.pems.pem_private_key).get());
      } else {
        SSL_CTX_add1_chain_cert(context, link.get());
      }
    }
    ssl_.reset(SSL_new(context));
    SSL* ssl = ssl_.get();
    SSL_set_app_data(ssl, facts);
    SSL_set_verify(ssl, SSL_VERIFY_PEER, OnCertificate);
    SSL_set_cert_cb(ssl, OnCertificateRequest, facts);
    SSL_set_alpn_protos(ssl, reinterpret_cast<const unsigned char*>("\2h2"), 3);
    if (!plan.verified_name.empty() && !Address::FromIp(plan.verified_name, 0)) {
      SSL_set_tlsext_host_name(ssl, plan.verified_name.c_str());
    }
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_connect_state(ssl);
  }

  std::string Feed(absl::string_view received, bool ended) override {
    SSL* ssl = ssl_.get();
    ERR_clear_error();
    BIO_write(SSL_get_rbio(ssl), received.data(), static_cast<int>(received.size()));
    int result = SSL_do_handshake(ssl);
    if (result == 1 && !facts_->finished) OnFinished();
    std::array<char, 256> block;
    if (facts_->finished && (result = SSL_read(ssl, block.data(), block.size())) > 0) {
      inner_.append(block.data(), result);
    }
    if (result <= 0 && SSL_get_error(ssl, result) != SSL_ERROR_WANT_READ) {
      const char* reason = ERR_reason_error_string(ERR_peek_error());
      facts_->error = reason != nullptr ? reason : "";
      ended = true;
    }
    ERR_clear_error();
    facts_->inner = ParseReply(inner_, ended);
    return Drain(SSL_get_wbio(ssl));
  }

  bool done() const override { return facts_->inner.kind != Reply::Kind::kSilent; }

 private:
  static int OnCertificate(int ok, X509_STORE_CTX* store) {
    auto* ssl =
        static_cast<SSL*>(X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx()));
    Handshake& facts = *static_cast<Handshake*>(SSL_get_app_data(ssl));
    X509* leaf = X509_STORE_CTX_get0_cert(store);
    X509* current = X509_STORE_CTX_get_current_cert(store);
    if (!std::exchange(facts.has_certificate, true)) {
      facts.issuer = Describe(X509_get_issuer_name(leaf));
      facts.names = Names(leaf);
    }
    if (ok != 0) return 1;
    switch (const int error = X509_STORE_CTX_get_error(store)) {
      case X509_V_ERR_CERT_HAS_EXPIRED:
        facts.bad_date = "expired on " + Describe(X509_get0_notAfter(current));
        break;
      case X509_V_ERR_CERT_NOT_YET_VALID:
        facts.bad_date = "is not valid until " + Describe(X509_get0_notBefore(current));
        break;
      case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
      case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
      case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
      case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
      case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
      case X509_V_ERR_CERT_SIGNATURE_FAILURE:  // another authority of the same name
        facts.unknown_issuer = true;
        break;
      default:
        facts.flaw = X509_verify_cert_error_string(error);
    }
    return 1;
  }

  static int OnCertificateRequest(SSL* /*ssl*/, void* facts) {
    static_cast<Handshake*>(facts)->wants_certificate = true;
    return 1;
  }

  void OnFinished() {
    const unsigned char* protocol = nullptr;
    unsigned int size = 0;
    SSL_get0_alpn_selected(ssl_.get(), &protocol, &size);
    facts_->finished = true;
    facts_->speaks_h2 = size != 0;
    SSL_write(ssl_.get(), kHttp2Opening.data(), kHttp2Opening.size());
  }

  Handshake* const facts_;
  const Owned<SSL_CTX> context_{SSL_CTX_new(TLS_client_method())};
  Owned<SSL> ssl_;
  std::string inner_;
};

}  // namespace

std::unique_ptr<TlsSession> TlsSession::Start(const Plan& plan, Handshake* facts) {
  return std::make_unique<OpenSslSession>(plan, facts);
}

}  // namespace redial::internal

#else

std::unique_ptr<redial::internal::TlsSession> redial::internal::TlsSession::Start(
    const Plan& /*plan*/, Handshake* /*facts*/) {
  return nullptr;
}

#endif
