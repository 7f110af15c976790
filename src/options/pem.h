#ifndef REDIAL_OPTIONS_PEM_H_
#define REDIAL_OPTIONS_PEM_H_

#include <absl/status/statusor.h>
#include <grpcpp/security/credentials.h>

#include "redial/options.h"

namespace redial::internal {

// Reads and checks the files that `tls` names. gRPC would report a bad one only as a failure to
// connect.
absl::StatusOr<grpc::SslCredentialsOptions> ReadPemFiles(const Tls& tls);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_PEM_H_
