#ifndef REDIAL_NET_LISTENERS_H_
#define REDIAL_NET_LISTENERS_H_

#include <string>

#include "diagnosis/observation.h"

// What this machine's listening sockets say about one of its own addresses. They say nothing about
// another machine's. Thread-safe.
namespace redial::internal {

// What they add to `seen`. The kernel answers from memory, and a crowd of callers shares each
// reading, so the loop may call this.
LocalFacts ReadLocalFacts(const Observation& seen);

// A warning if several processes listen on `address`, and so split its clients; otherwise empty.
// It may read all of /proc, so it is not for the loop.
std::string SharedPortWarning(const Address& address);

}  // namespace redial::internal

#endif  // REDIAL_NET_LISTENERS_H_
