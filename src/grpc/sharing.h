#ifndef REDIAL_GRPC_SHARING_H_
#define REDIAL_GRPC_SHARING_H_

#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "redial/options.h"

// Ordinary gRPC channels share one connection if they have the same target, credentials and
// arguments. This file does the same for the channels made by redial's drop-in replacements for
// grpc::CreateChannel() and its variants.
//
// redial watches and reconnects only the first channel of such a set. Each later channel is a
// grpc::Channel with the same arguments, including the same socket mutator. gRPC therefore gives
// the later channel the first channel's subchannel, and so its connection. The first channel is
// kept alive until every channel in the set has gone.
namespace redial::internal {

// Joins a connection that has the same target, credentials, arguments and environment variables,
// or else opens one. Thread-safe.
absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenShared(const std::string& target,
                                                          Options options);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_SHARING_H_
