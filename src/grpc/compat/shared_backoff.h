#ifndef REDIAL_GRPC_COMPAT_SHARED_BACKOFF_H_
#define REDIAL_GRPC_COMPAT_SHARED_BACKOFF_H_

#include <grpcpp/channel.h>

#include "dial/channel_sockets.h"

// Channels that share a subchannel also share its backoff. Suppose that one channel's dial has
// failed, and another channel then starts to connect. Before gRPC 1.58, the second channel neither
// dials nor fails: it reports CONNECTING until the backoff is over. redial makes gRPC's backoff
// long, so the channel would be stuck for many seconds.
//
// Relies on: the experimental ChannelResetConnectionBackoff().
// Shown by: tests/grpc/shared_backoff_test.cc.
// Can go: when the oldest supported gRPC is 1.58.
namespace redial::internal {

// Whether the gRPC in use has this fault. ConnectSharedChannel() frees a channel only as the
// channel starts to connect. A channel with several addresses can get stuck later, when gRPC moves
// on to the next address. So with this fault, redial does not let such channels share a connection.
bool ChannelsStickInSharedBackoff();

// Does channel.GetState(true), for a channel that may share its subchannel. If the channel may then
// be stuck as described above, also cuts the backoff short. `sockets` are the subchannel's sockets.
grpc_connectivity_state ConnectSharedChannel(grpc::Channel& channel, const ChannelSockets& sockets);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_SHARED_BACKOFF_H_
