#ifndef REDIAL_GRPC_SHARING_H_
#define REDIAL_GRPC_SHARING_H_

#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "redial/options.h"

// Channels that are made with gRPC's own signatures share a connection where plain ones would.
//
// The first such channel is an ordinary supervised one. Each later one is a grpc::Channel with the
// same arguments, socket mutator included, so gRPC gives it the first one's subchannel. The
// supervisor goes on working the first channel, which is kept until the last of them has gone.
namespace redial::internal {

// Joins a connection that has the same target, credentials, arguments and environment variables,
// or else opens one. Thread-safe.
absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenShared(const std::string& target,
                                                          Options options);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_SHARING_H_
