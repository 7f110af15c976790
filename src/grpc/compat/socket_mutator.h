#ifndef REDIAL_GRPC_COMPAT_SOCKET_MUTATOR_H_
#define REDIAL_GRPC_COMPAT_SOCKET_MUTATOR_H_

#include <functional>

struct grpc_socket_mutator;

// gRPC calls a channel's socket mutator on each new descriptor, just before its own connect().
//
// Relies on: the layout of the struct grpc_socket_mutator, whose header gRPC does not install. A
// change of layout could crash a program.
// Shown by: tests/grpc/socket_mutator_test.cc, which fails if the layout changes.
// Can go: this file can be deleted when gRPC can be given a connected socket for each reconnection.
namespace redial::internal {

// Returns a socket mutator that calls `mutate`, on any thread. If `mutate` returns false, gRPC's
// connection attempt fails. Otherwise the mutator `next`, if not null, is called too. `next` must
// outlive the returned mutator. The result has one reference, which the caller must pass to gRPC.
grpc_socket_mutator* MakeSocketMutator(std::function<bool(int fd)> mutate,
                                       grpc_socket_mutator* next = nullptr);

}  // namespace redial::internal

#endif  // REDIAL_GRPC_COMPAT_SOCKET_MUTATOR_H_
