#ifndef REDIAL_GRPC_SELF_TEST_H_
#define REDIAL_GRPC_SELF_TEST_H_

namespace redial::internal {

// Whether the hand-off works in this process: the kernel has the rule that it rests on, and gRPC
// calls the socket mutator. The first call finds out, with no traffic beyond loopback. Thread-safe.
bool HandOffWorks();

}  // namespace redial::internal

#endif  // REDIAL_GRPC_SELF_TEST_H_
