#include "grpc/compat/queue.h"
#include "grpc/open.h"
#include "redial/redial.h"
#include "supervisor/waits.h"

namespace redial {

absl::StatusOr<std::shared_ptr<grpc::Channel>> Connect(std::string_view target,
                                                       const Options& options) {
  const auto opened = internal::Prepare({std::string(target)}, options);
  if (!opened.ok()) return opened.status();
  const auto& [channel, state] = opened->front();
  internal::ReadWhileConnecting(*channel, [&state = *state] { state.Start(); });
  absl::Status status =
      internal::WaitForOne(state->published(), absl::InfiniteDuration(), /*since_open=*/true);
  if (status.ok()) return channel;
  // Close explicitly, because the user's on_connect callback may have kept a copy of the channel
  // pointer, which would keep the connection open.
  state->Close();
  return status;
}

absl::StatusOr<std::vector<std::shared_ptr<grpc::Channel>>> ConnectAll(
    const std::vector<std::string>& targets, const Options& options) {
  const auto opened = internal::Open(targets, options);
  if (!opened.ok()) return opened.status();
  std::vector<std::shared_ptr<grpc::Channel>> channels;
  std::vector<internal::ConnectionState*> all;
  internal::States published;
  for (const auto& [channel, state] : *opened) {
    channels.push_back(channel);
    all.push_back(state.get());
    published.push_back(&state->published());
  }
  absl::Status status =
      internal::WaitForAll(published, absl::InfiniteDuration(), /*since_open=*/true);
  if (status.ok()) return channels;
  internal::CloseAll(all);
  return status;
}

}  // namespace redial
