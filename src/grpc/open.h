#ifndef REDIAL_GRPC_OPEN_H_
#define REDIAL_GRPC_OPEN_H_

#include <memory>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "grpc/connection_state.h"

namespace redial::internal {

constexpr size_t kMostTargets = 100000;

struct Opened {
  std::shared_ptr<grpc::Channel> channel;
  std::shared_ptr<ConnectionState> state;
};

// Starts redial's background threads, validates the targets and the options, and makes a channel
// for each target. The channels do not start connecting.
absl::StatusOr<std::vector<Opened>> Prepare(const std::vector<std::string>& targets,
                                            const Options& options,
                                            Syntax syntax = Syntax::kStrict);
// Like Prepare(), and then starts connecting each channel.
absl::StatusOr<std::vector<Opened>> Open(const std::vector<std::string>& targets,
                                         const Options& options, Syntax syntax = Syntax::kStrict);

// Closes all of `states`. Closing waits briefly for queued log events to reach the logger and the
// on_event callback. Here that time limit applies once, not once for each state.
void CloseAll(const std::vector<ConnectionState*>& states);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_OPEN_H_
