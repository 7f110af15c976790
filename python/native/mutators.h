#ifndef REDIAL_PYTHON_NATIVE_MUTATORS_H_
#define REDIAL_PYTHON_NATIVE_MUTATORS_H_

#include <functional>

#include "grpc/compat/socket_mutator.h"

// Socket mutators for grpcio's channels. grpcio takes no reference to a mutator, and a channel that
// has been closed can still begin a dial, so there is no moment at which it is safe to free one.
// They are lent from a pool instead. Thread-safe.
namespace redial::python {

// Lends a mutator that calls `mutate` for each socket. If `mutate` returns false, the dial fails.
grpc_socket_mutator* BorrowMutator(std::function<bool(int fd)> mutate);
// Call this when the mutator's channel has been closed. The mutator then refuses every dial, until
// it is lent again at least a minute later.
void ReturnMutator(grpc_socket_mutator* mutator);

}  // namespace redial::python

#endif  // REDIAL_PYTHON_NATIVE_MUTATORS_H_
