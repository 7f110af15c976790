#ifndef REDIAL_DIAL_LISTENERS_H_
#define REDIAL_DIAL_LISTENERS_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "route/address.h"

// Queries about this machine's addresses and listening sockets. The functions that look at
// listeners find nothing for another machine's address. Thread-safe.
//
// The kernel answers from memory, so these functions may run on the event loop unless noted.
// Nothing is cached, because a stale result could suggest the wrong cause for a failure.
namespace redial::internal {

// Whether `address` is a loopback address or belongs to one of this machine's interfaces.
bool IsOwnAddress(const Address& address);
// Whether this machine has an IPv6 address other than loopback and link-local ones.
bool HasIpv6Network();
// Whether any of the `silent` addresses (those that did not answer a TCP connect) has a local
// listener whose accept queue is full.
bool HasFullQueue(const std::vector<Address>& silent);
// The inodes of the sockets that listen for connections to this address.
std::set<uint32_t> ListenersOf(const Address& address);
// Returns the other local addresses that listen on the ports of the `refused` addresses. Empty if
// one of the `refused` addresses has a listener itself.
std::vector<Address> OpenElsewhere(const std::vector<Address>& refused);

// A warning if several processes listen on `address`, and so split its clients; otherwise empty. It
// may read all of /proc, so do not call it on the event-loop thread.
std::string SharedPortWarning(const Address& address);

}  // namespace redial::internal

#endif  // REDIAL_DIAL_LISTENERS_H_
