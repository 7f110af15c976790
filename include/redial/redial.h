// redial opens gRPC channels that wait for their server, stay connected, and say why when they
// cannot. Nothing here throws, aborts or writes to standard output.
#ifndef REDIAL_REDIAL_H_
#define REDIAL_REDIAL_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <grpcpp/channel.h>

#include "redial/connection.h"
#include "redial/diagnosis.h"
#include "redial/export.h"
#include "redial/options.h"
#include "redial/retry.h"
#include "redial/version.h"

namespace redial {

// Blocks until the server answers or `options.timeout` passes. The channel stays supervised until
// its last reference goes. Fails with InvalidArgument (target or options), Unavailable (time or
// attempts used up) or FailedPrecondition (waiting cannot help); the status names the cause and
// the remedy. Thread-safe.
REDIAL_EXPORT absl::StatusOr<std::shared_ptr<grpc::Channel>> Connect(std::string_view target,
                                                                     const Options& options = {});

// Connects to every target in parallel, under one `options.timeout`. The channels come in the order
// of `targets`. A failure names only the missing targets, each with its cause. Thread-safe.
REDIAL_EXPORT absl::StatusOr<std::vector<std::shared_ptr<grpc::Channel>>> ConnectAll(
    const std::vector<std::string>& targets, const Options& options = {});

// Examines each of the target's addresses once, step by step. Blocks for at most the shorter of
// `options.timeout` and `options.attempt_timeout`. A server that is down is not an error here: it
// is a diagnosis with a cause. Thread-safe.
REDIAL_EXPORT absl::StatusOr<Diagnosis> Check(std::string_view target, const Options& options = {});

// Fails as Connect would for a malformed target, but looks nothing up and dials nothing.
REDIAL_EXPORT absl::Status ValidateTarget(std::string_view target);

}  // namespace redial

#endif  // REDIAL_REDIAL_H_
