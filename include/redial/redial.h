// redial opens gRPC channels that wait for their server, stay connected, and say why when they
// cannot. Nothing here throws, aborts or writes to standard output.
#ifndef REDIAL_REDIAL_H_
#define REDIAL_REDIAL_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <grpcpp/channel.h>
#include <grpcpp/support/status.h>

#include "redial/connection.h"
#include "redial/diagnosis.h"
#include "redial/export.h"
#include "redial/group.h"
#include "redial/options.h"
#include "redial/retry.h"
#include "redial/version.h"

namespace redial {

// As gRPC's functions of these names, and like them they never block and never fail. Calls wait for
// the server; with a bad target or argument they fail, and say what is wrong. The first three take
// their options from FromEnvironment, and a target with no port means 443. Thread-safe.
REDIAL_EXPORT std::shared_ptr<grpc::Channel> CreateChannel(
    const std::string& target, const std::shared_ptr<grpc::ChannelCredentials>& credentials);
REDIAL_EXPORT std::shared_ptr<grpc::Channel> CreateCustomChannel(
    const std::string& target, const std::shared_ptr<grpc::ChannelCredentials>& credentials,
    const grpc::ChannelArguments& arguments);
REDIAL_EXPORT std::shared_ptr<grpc::Channel> CreateCustomChannelWithInterceptors(
    const std::string& target, const std::shared_ptr<grpc::ChannelCredentials>& credentials,
    const grpc::ChannelArguments& arguments, InterceptorFactories factories);
REDIAL_EXPORT std::shared_ptr<grpc::Channel> CreateChannel(const std::string& target,
                                                           const Options& options = {});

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

// Examines each of the target's addresses once, step by step, with one health call. Blocks for at
// most the shorter of `options.timeout` and `options.attempt_timeout`. A server that is down is not
// an error here: it is a diagnosis with a cause. Thread-safe.
REDIAL_EXPORT absl::StatusOr<Diagnosis> Check(std::string_view target, const Options& options = {});

// The diagnosis inside a call's status, if redial made or explained that status. Nothing for one
// that a server sent, even if it relays one of redial's.
REDIAL_EXPORT std::optional<Diagnosis> GetDiagnosis(const grpc::Status& status);

// True only if the call is certain not to have reached any server, so that it is safe to repeat.
REDIAL_EXPORT bool NeverSent(const grpc::Status& status);

// The counters of all of this process's connections, by target, in Prometheus's text format.
// Thread-safe.
REDIAL_EXPORT std::string PrometheusText();

// Fails as Connect with default options would for a malformed target, but dials nothing.
REDIAL_EXPORT absl::Status ValidateTarget(std::string_view target);

}  // namespace redial

#endif  // REDIAL_REDIAL_H_
