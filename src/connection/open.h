#ifndef REDIAL_CONNECTION_OPEN_H_
#define REDIAL_CONNECTION_OPEN_H_

#include <memory>
#include <string_view>

#include <absl/status/statusor.h>

#include "supervisor/supervisor.h"

namespace redial::internal {

// Starts the runtime, then checks the target and the options.
absl::StatusOr<std::shared_ptr<const Plan>> Prepare(std::string_view target,
                                                    const Options& options);

struct Supervised {
  std::shared_ptr<grpc::Channel> channel;
  std::shared_ptr<Supervisor> supervisor;
};

// Makes the channel, ready for Supervisor::Start. `options` gives the log and the callback.
// The first wait counts from `began`.
absl::StatusOr<Supervised> Assemble(const std::shared_ptr<const Plan>& plan, const Options& options,
                                    Time began, Supervisor::OnSettled on_settled = nullptr);

}  // namespace redial::internal

#endif  // REDIAL_CONNECTION_OPEN_H_
