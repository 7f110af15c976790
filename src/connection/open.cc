#include "connection/open.h"

#include <absl/strings/str_cat.h>

#include "runtime/process.h"

namespace redial::internal {

absl::StatusOr<std::vector<Opened>> Prepare(const std::vector<std::string>& targets,
                                            const Options& options, int default_port) {
  const Time began = Now();
  if (targets.size() > kMostTargets) {
    return absl::InvalidArgumentError(
        absl::StrCat("there are ", targets.size(), " targets: the limit is ", kMostTargets));
  }
  if (absl::Status status = StartRuntime(); !status.ok()) return status;
  std::vector<Opened> all;
  std::shared_ptr<Certificates> certificates;  // read once, since a pipe can be read only once
  for (const std::string& target : targets) {
    auto plan = MakePlan(target, options, default_port);
    if (!plan.ok()) return plan.status();
    auto maker = ChannelMaker::Make(*std::move(plan), certificates);
    if (!maker.ok()) return maker.status();
    if (!certificates) certificates = (*maker)->certificates();
    auto link = std::make_shared<Link>(*std::move(maker), options, began);
    auto channel = link->MakeChannel();
    if (!channel.ok()) return channel.status();
    all.push_back({*std::move(channel), std::move(link)});
  }
  return all;
}

absl::StatusOr<std::vector<Opened>> Open(const std::vector<std::string>& targets,
                                         const Options& options, int default_port) {
  absl::StatusOr<std::vector<Opened>> all = Prepare(targets, options, default_port);
  if (!all.ok()) return all;
  for (const Opened& one : *all) one.link->Start();
  return all;
}

void CloseAll(const std::vector<Link*>& links) {
  const Time began = Now();
  for (Link* link : links) link->BeginClose();
  for (Link* link : links) link->Close(began);
}

}  // namespace redial::internal
