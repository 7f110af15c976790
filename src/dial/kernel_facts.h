#ifndef REDIAL_DIAL_KERNEL_FACTS_H_
#define REDIAL_DIAL_KERNEL_FACTS_H_

#include "options/plan.h"

// Tests whether the kernel has the features that redial needs. Sandboxes, emulators, old kernels
// and preloaded libraries such as proxychains each lack some. The tests use only loopback, and run
// once in a process.
namespace redial::internal {

// Returns true if this kernel leaves fields of the TCP_INFO socket option blank, or if that could
// not be tested. Thread-safe.
bool LacksTcpInfo();

// Fills in `hand_off` and `lacks_tcp_info`. When redial hands gRPC a connected socket, gRPC calls
// connect() on the socket again. That second connect() must succeed and leave the connection
// unchanged. This function tries such a call on a loopback connection, and sets `hand_off` to kNone
// unless the call works. Thread-safe.
void AddKernelFacts(DriverFacts& facts);

}  // namespace redial::internal

#endif  // REDIAL_DIAL_KERNEL_FACTS_H_
