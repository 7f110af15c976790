#include "connection/open.h"
#include "connection/waits.h"
#include "redial/redial.h"

namespace redial {

absl::StatusOr<std::shared_ptr<grpc::Channel>> Connect(std::string_view target,
                                                       const Options& options) {
  const auto opened = internal::Open({std::string(target)}, options);
  if (!opened.ok()) return opened.status();
  const auto& [channel, link] = opened->front();
  absl::Status status =
      internal::WaitForOne(link->state(), absl::InfiniteDuration(), /*since_open=*/true);
  if (status.ok()) return channel;
  link->Close();  // on_connect may have kept the channel
  return status;
}

absl::StatusOr<std::vector<std::shared_ptr<grpc::Channel>>> ConnectAll(
    const std::vector<std::string>& targets, const Options& options) {
  const auto opened = internal::Open(targets, options);
  if (!opened.ok()) return opened.status();
  std::vector<std::shared_ptr<grpc::Channel>> channels;
  std::vector<internal::Link*> links;
  internal::States states;
  for (const auto& [channel, link] : *opened) {
    channels.push_back(channel);
    links.push_back(link.get());
    states.push_back(&link->state());
  }
  absl::Status status = internal::WaitForAll(states, absl::InfiniteDuration(), /*since_open=*/true);
  if (status.ok()) return channels;
  internal::CloseAll(links);
  return status;
}

}  // namespace redial
