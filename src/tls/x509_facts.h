#ifndef REDIAL_TLS_X509_FACTS_H_
#define REDIAL_TLS_X509_FACTS_H_

#include <string>
#include <vector>

#include "diagnosis/observation.h"
#include "tls/openssl.h"

// Reads facts from certificates. Include only where REDIAL_WITH_OPENSSL is defined.
namespace redial::internal {

// Returns the issuer and the names of `leaf`, and whether gRPC would accept one of the names for
// `server_name`.
Certificate DescribeCertificate(X509* leaf, const std::string& server_name);

// Records in `certificate` the error that OpenSSL has just reported in `verification`.
void AddFault(X509_STORE_CTX* verification, const std::vector<Owned<X509>>& roots,
              Certificate& certificate);

// Describes the client's own certificate. `chain` must not be empty. `wanted` lists the issuers
// that the server says it accepts, if any.
OwnCertificate DescribeOwn(const std::vector<Owned<X509>>& chain,
                           const STACK_OF(X509_NAME) * wanted);

// Removes and returns all the bytes in a memory BIO.
std::string Drain(BIO* bio);

}  // namespace redial::internal

#endif  // REDIAL_TLS_X509_FACTS_H_
