#ifndef REDIAL_DIAL_KERNEL_FACTS_H_
#define REDIAL_DIAL_KERNEL_FACTS_H_

#include "options/plan.h"

// Tries out what redial needs of Linux. Sandboxes, emulators, old kernels and preloaded libraries
// such as proxychains each lack some of it. The tests use only loopback, and run once in a process.
namespace redial::internal {

// Whether TCP_INFO was seen to leave fields blank, or could not be tried. Thread-safe.
bool LacksTcpInfo();

// Fills in `hand_off` and `lacks_tcp_info`. The hand-off needs a second connect() on a connected
// socket to succeed and leave it as it was. If that cannot be shown, there is none. Thread-safe.
void AddKernelFacts(DriverFacts& facts);

}  // namespace redial::internal

#endif  // REDIAL_DIAL_KERNEL_FACTS_H_
