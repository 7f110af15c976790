#include "grpc/compat/shared_backoff.h"

#include "grpc/compat/queue.h"

namespace redial::internal {
namespace {

constexpr int kFirstReleaseToReportSharedBackoff = 1058;

}  // namespace

bool ChannelsStickInSharedBackoff() { return GrpcRelease() < kFirstReleaseToReportSharedBackoff; }

grpc_connectivity_state ConnectSharedChannel(grpc::Channel& channel,
                                             const ChannelSockets& sockets) {
  const int64_t socket_before = sockets.latest();
  const grpc_connectivity_state state = channel.GetState(/*try_to_connect=*/true);
  if (!ChannelsStickInSharedBackoff()) return state;
  // A new socket shows that the channel has begun a handshake, and so is not stuck. Resetting the
  // backoff now would make gRPC dial again at once if that handshake failed.
  const bool has_dialled = sockets.latest() != socket_before;
  if (!has_dialled && (state == GRPC_CHANNEL_IDLE || state == GRPC_CHANNEL_CONNECTING))
    grpc::experimental::ChannelResetConnectionBackoff(&channel);
  return state;
}

}  // namespace redial::internal
