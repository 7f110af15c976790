#ifndef REDIAL_GRPC_COMPAT_TLS_CREDENTIALS_H_
#define REDIAL_GRPC_COMPAT_TLS_CREDENTIALS_H_

#include <memory>

#include "tls/memory_files.h"

// Relies on: gRPC's experimental TlsCredentials. Its setters have been renamed once, and this does
// not compile if that happens again. It checks a server's name less strictly than SslCredentials,
// so redial adds the stricter check.
// Shown by: tests/tls/renewal_test.cc.
// Can go: when gRPC has a stable way to renew certificates.
namespace redial::internal {

// Makes a grpc::ChannelCredentials from `pems`. If `copies` is not null, gRPC rereads those files,
// and so picks up renewed certificates. The signature is that of Certificates::MakeCredentials.
std::shared_ptr<void> MakeTlsCredentials(const Pems& pems,
                                         const std::shared_ptr<MemoryFiles>& copies);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_TLS_CREDENTIALS_H_
