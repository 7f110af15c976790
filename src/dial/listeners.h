#ifndef REDIAL_DIAL_LISTENERS_H_
#define REDIAL_DIAL_LISTENERS_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "route/address.h"

// What this machine's listening sockets say about one of its own addresses. They say nothing about
// another machine's. Thread-safe.
namespace redial::internal {

// The kernel answers these from memory, so the loop may call them. No reading is kept: one
// from before the failure that it is to explain could give the wrong cause.
bool IsOwnAddress(const Address& address);
// Whether this machine has an IPv6 address other than loopback and link-local ones.
bool HasIpv6Network();
// Whether any of these addresses has a listener that can accept no more.
bool HasFullQueue(const std::vector<Address>& silent);
// The inodes of the sockets that listen for connections to this address.
std::set<uint32_t> ListenersOf(const Address& address);
// Where else the ports of these addresses are open.
std::vector<Address> OpenElsewhere(const std::vector<Address>& refused);

// A warning if several processes listen on `address`, and so split its clients; otherwise empty.
// It may read all of /proc, so it is not for the loop.
std::string SharedPortWarning(const Address& address);

}  // namespace redial::internal

#endif  // REDIAL_DIAL_LISTENERS_H_
