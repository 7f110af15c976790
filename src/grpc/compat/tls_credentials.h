#ifndef REDIAL_GRPC_COMPAT_TLS_CREDENTIALS_H_
#define REDIAL_GRPC_COMPAT_TLS_CREDENTIALS_H_

#include <memory>

#include "tls/memory_files.h"

// Relies on: gRPC's experimental TlsCredentials. If gRPC renames the setters of its options, as it
// has done once, redial does not compile. TlsCredentials checks a server's name less strictly than
// SslCredentials does, so redial adds the stricter check.
// Shown by: the tests in tests/tls/renewal_test.cc.
// Can go: this file can be deleted when gRPC has a stable way to renew certificates.
namespace redial::internal {

// Makes a grpc::ChannelCredentials from the certificates and key in `pems`. `copies`, if not null,
// holds the same text as in-memory files, which redial updates when the certificates are renewed.
// gRPC rereads those files, and so picks up each renewal. The result is a shared_ptr<void> because
// the caller, Certificates, must not depend on gRPC's headers (see its MakeCredentials type).
std::shared_ptr<void> MakeTlsCredentials(const Pems& pems,
                                         const std::shared_ptr<MemoryFiles>& copies);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_TLS_CREDENTIALS_H_
