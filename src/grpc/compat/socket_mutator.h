#ifndef REDIAL_GRPC_COMPAT_SOCKET_MUTATOR_H_
#define REDIAL_GRPC_COMPAT_SOCKET_MUTATOR_H_

#include <functional>

struct grpc_socket_mutator;

// gRPC calls a channel's socket mutator on each new descriptor, just before its own connect().
//
// Relies on: the layout of the struct grpc_socket_mutator, whose header gRPC does not install. If
// gRPC changes the layout, a program could crash.
// Shown by: a change of layout makes tests/grpc/socket_mutator_test.cc fail.
// Can go: this workaround can be deleted once gRPC has an API that takes a connected socket for
// each reconnection.
namespace redial::internal {

// Returns a socket mutator that calls `mutate`, on any thread. If `mutate` returns false, gRPC's
// connection attempt fails. Otherwise the mutator `next`, if not null, is called too. `next` must
// outlive the returned mutator. The result has one reference, which the caller must pass to gRPC.
grpc_socket_mutator* MakeSocketMutator(std::function<bool(int fd)> mutate,
                                       grpc_socket_mutator* next = nullptr);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_SOCKET_MUTATOR_H_
