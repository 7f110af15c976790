#ifndef REDIAL_DIAGNOSIS_LISTENERS_H_
#define REDIAL_DIAGNOSIS_LISTENERS_H_

#include <string>
#include <vector>

#include "target/address.h"

// What this machine's listening sockets say about one of its own addresses. They say nothing about
// another machine's. Thread-safe.
namespace redial::internal {

// The other addresses on which a port that refused is open.
std::vector<Address> OpenElsewhere(const std::vector<Address>& refused);

// A warning if several processes listen on `address`, and so split its clients; otherwise empty.
// It may read all of /proc, so it is not for the loop.
std::string SharedPortWarning(const Address& address);

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_LISTENERS_H_
