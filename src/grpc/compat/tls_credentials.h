#ifndef REDIAL_GRPC_COMPAT_TLS_CREDENTIALS_H_
#define REDIAL_GRPC_COMPAT_TLS_CREDENTIALS_H_

#include <memory>

#include "tls/memory_files.h"

// Makes TLS credentials that pick up renewed certificates, which grpc::SslCredentials cannot do.
//
// Relies on: gRPC's experimental TlsCredentials. If gRPC renames the setters of its options, redial
// does not compile. TlsCredentials checks a server's name less strictly than SslCredentials does,
// so redial adds the stricter check.
// Shown by: tests/tls/renewal_test.cc, which fails if renewal or the name check stops working.
// Can go: this workaround can be deleted once gRPC has a stable API for renewing certificates.
namespace redial::internal {

// Makes a grpc::ChannelCredentials from the certificates and key in `pems`. If `copies` is not
// null, gRPC reads them from those in-memory files instead. gRPC rereads the files periodically, so
// redial can renew a certificate by updating them. The result is a shared_ptr<void> because the
// caller, Certificates, must not depend on gRPC's headers.
std::shared_ptr<void> MakeTlsCredentials(const Pems& pems,
                                         const std::shared_ptr<MemoryFiles>& copies);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_TLS_CREDENTIALS_H_
