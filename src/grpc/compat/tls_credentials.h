#ifndef REDIAL_GRPC_COMPAT_TLS_CREDENTIALS_H_
#define REDIAL_GRPC_COMPAT_TLS_CREDENTIALS_H_

#include <memory>

#include "tls/memory_files.h"

namespace redial::internal {

// A Certificates::MakeCredentials. The result is a grpc::ChannelCredentials.
std::shared_ptr<void> MakeTlsCredentials(const Pems& pems,
                                         const std::shared_ptr<MemoryFiles>& copies);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_TLS_CREDENTIALS_H_
