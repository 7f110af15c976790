#include "grpc/open.h"

#include <absl/strings/str_cat.h>

#include "grpc/compat/queue.h"
#include "options/warnings.h"

namespace redial::internal {

absl::StatusOr<std::vector<Opened>> Prepare(const std::vector<std::string>& targets,
                                            const Options& options, Syntax syntax) {
  const Time began = Now();
  if (targets.size() > kMostTargets) {
    return absl::InvalidArgumentError(
        absl::StrCat("there are ", targets.size(), " targets: the limit is ", kMostTargets));
  }
  if (absl::Status status = StartGrpcQueue(); !status.ok()) return status;
  std::vector<Opened> all;
  // The certificate files are read for the first target and reused for the rest, because a
  // certificate's path may name a pipe, which can be read only once.
  std::shared_ptr<Certificates> certificates;
  for (const std::string& target : targets) {
    auto maker = ChannelMaker::Make(target, options, syntax, certificates);
    if (!maker.ok()) return maker.status();
    for (const std::string& warning : FindWarnings(*(*maker)->plan()))
      WarnOnce(options.log, warning);
    if (!certificates) certificates = (*maker)->certificates();
    if (certificates && certificates->misses_renewals()) {
      WarnOnce(options.log,
               "Renewed certificate files will not be used until this process restarts, because "
               "it cannot read /proc/self/fd. Mount /proc to change that.");
    }
    auto state = std::make_shared<ConnectionState>(*std::move(maker), options, began);
    auto channel = state->MakeChannel();
    if (!channel.ok()) return channel.status();
    all.push_back({*std::move(channel), std::move(state)});
  }
  return all;
}

absl::StatusOr<std::vector<Opened>> Open(const std::vector<std::string>& targets,
                                         const Options& options, Syntax syntax) {
  absl::StatusOr<std::vector<Opened>> all = Prepare(targets, options, syntax);
  if (!all.ok()) return all;
  for (const Opened& one : *all) one.state->Start();
  return all;
}

void CloseAll(const std::vector<ConnectionState*>& states) {
  const Time began = Now();
  for (ConnectionState* state : states) state->BeginClose();
  for (ConnectionState* state : states) state->Close(began);
}

}  // namespace redial::internal
