#ifndef REDIAL_TLS_OPENSSL_H_
#define REDIAL_TLS_OPENSSL_H_

// Ownership and PEM reading for OpenSSL. Include only where REDIAL_WITH_OPENSSL is defined.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

namespace redial::internal {

struct OpenSslFree {
  void operator()(BIO* bio) const { BIO_free(bio); }
  void operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
  void operator()(SSL* ssl) const { SSL_free(ssl); }
  void operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
  void operator()(X509* certificate) const { X509_free(certificate); }
};
template <typename T>
using Owned = std::unique_ptr<T, OpenSslFree>;

// False if the machine's configuration leaves OpenSSL without its algorithms, for example by naming
// a provider that cannot be loaded. redial's diagnoses then lack the details of TLS.
inline bool OpenSslWorks() {
  static const bool kWorks = [] {
    const Owned<SSL_CTX> context(SSL_CTX_new(TLS_client_method()));
    ERR_clear_error();
    return context != nullptr;
  }();
  return kWorks;
}

// An empty passphrase keeps OpenSSL from asking for one on the terminal.
inline void* NoPassphrase() { return const_cast<char*>(""); }

inline std::vector<Owned<X509>> ParseCertificates(const std::string& pem, size_t most = SIZE_MAX) {
  const Owned<BIO> bio(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  std::vector<Owned<X509>> certificates;
  while (X509* certificate = PEM_read_bio_X509_AUX(bio.get(), nullptr, nullptr, NoPassphrase())) {
    certificates.emplace_back(certificate);
    if (certificates.size() == most) break;
  }
  ERR_clear_error();
  return certificates;
}

inline Owned<EVP_PKEY> ParseKey(const std::string& pem) {
  const Owned<BIO> bio(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  Owned<EVP_PKEY> key(PEM_read_bio_PrivateKey(bio.get(), nullptr, nullptr, NoPassphrase()));
  ERR_clear_error();
  return key;
}

}  // namespace redial::internal

#endif  // REDIAL_TLS_OPENSSL_H_
