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

// Fills in `hand_off` and `lacks_tcp_info`. Handing a socket to gRPC requires that a second
// connect() on a connected socket succeeds and leaves it unchanged. If the test does not show that,
// `hand_off` is kNone. Thread-safe.
void AddKernelFacts(DriverFacts& facts);

}  // namespace redial::internal

#endif  // REDIAL_DIAL_KERNEL_FACTS_H_
