#ifndef REDIAL_TLS_X509_FACTS_H_
#define REDIAL_TLS_X509_FACTS_H_

#include <string>
#include <vector>

#include "diagnosis/observation.h"
#include "tls/openssl.h"

// Reads facts from certificates. Include only where REDIAL_WITH_OPENSSL is defined.
namespace redial::internal {

// The issuer and the names, and whether gRPC would take one of them for `server_name`.
Certificate DescribeCertificate(X509* leaf, const std::string& server_name);

// Adds the fault that verification has just found.
void AddFault(X509_STORE_CTX* verification, const std::vector<Owned<X509>>& roots,
              Certificate& certificate);

// `chain` is not empty. `wanted` lists the issuers that the server names, if any.
OwnCertificate DescribeOwn(const std::vector<Owned<X509>>& chain,
                           const STACK_OF(X509_NAME) * wanted);

// All that is waiting in a memory BIO.
std::string Drain(BIO* bio);

}  // namespace redial::internal

#endif  // REDIAL_TLS_X509_FACTS_H_
