#ifndef REDIAL_GRPC_SHARING_H_
#define REDIAL_GRPC_SHARING_H_

#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "redial/options.h"

// Channels made by redial's drop-in replacements for grpc::CreateChannel() and its variants share a
// connection wherever ordinary gRPC channels would.
//
// The first such channel is an ordinary supervised one. Each later one is a grpc::Channel with the
// same arguments, socket mutator included, so gRPC gives it the first channel's subchannel. The
// supervisor drives only the first channel, which is kept alive until all of the channels have
// gone.
namespace redial::internal {

// Joins a connection that has the same target, credentials, arguments and environment variables,
// or else opens one. Thread-safe.
absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenShared(const std::string& target,
                                                          Options options);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_SHARING_H_
