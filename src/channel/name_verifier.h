#ifndef REDIAL_CHANNEL_NAME_VERIFIER_H_
#define REDIAL_CHANNEL_NAME_VERIFIER_H_

#include <memory>

#include <grpcpp/security/tls_certificate_verifier.h>

namespace redial::internal {

// Checks a server's name as grpc::SslCredentials does. grpc::experimental::TlsCredentials, left to
// itself, also takes an IP address from the common name, and a wildcard before a single label.
// It keeps `held` alive until gRPC has finished with the credentials that it is part of.
std::shared_ptr<grpc::experimental::CertificateVerifier> MakeNameVerifier(
    std::shared_ptr<void> held);

}  // namespace redial::internal

#endif  // REDIAL_CHANNEL_NAME_VERIFIER_H_
