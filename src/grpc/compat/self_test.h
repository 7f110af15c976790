#ifndef REDIAL_GRPC_COMPAT_SELF_TEST_H_
#define REDIAL_GRPC_COMPAT_SELF_TEST_H_

// Relies on: nothing that it does not test. Where a test fails, gRPC dials for itself or channels
// are not shared.
// Shown by: tests/grpc/socket_mutator_test.cc and tests/grpc/sharing_test.cc.
// Can go: when gRPC promises both.
namespace redial::internal {

// Whether gRPC calls a channel's socket mutator. The first call finds out, with no traffic.
// Thread-safe.
bool GrpcCallsTheMutator();

// Whether two channels with equal arguments, a socket mutator among them, dial as one. The first
// call finds out, with no traffic. Thread-safe.
bool ChannelsShareSubchannels();

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_SELF_TEST_H_
