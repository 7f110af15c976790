#ifndef REDIAL_GRPC_COMPAT_SELF_TEST_H_
#define REDIAL_GRPC_COMPAT_SELF_TEST_H_

// Relies on: nothing beyond the two behaviours of gRPC that the functions below test at run time.
// If the first is missing, gRPC opens its own sockets instead of getting them from redial. If the
// second is missing, channels do not share connections.
// Shown by: tests/grpc/socket_mutator_test.cc and tests/grpc/sharing_test.cc.
// Can go: when gRPC promises both.
namespace redial::internal {

// Returns true if gRPC calls a channel's socket mutator. The first call to this function runs a
// test, which sends no network traffic, and the result is cached. Thread-safe.
bool GrpcCallsTheMutator();

// Returns true if two channels with equal arguments, including the same socket mutator, share one
// subchannel. The first call to this function runs a test, which sends no network traffic, and the
// result is cached. Thread-safe.
bool ChannelsShareSubchannels();

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_SELF_TEST_H_
