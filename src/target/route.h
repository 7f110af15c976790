#ifndef REDIAL_TARGET_ROUTE_H_
#define REDIAL_TARGET_ROUTE_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "target/address.h"
#include "target/proxy.h"
#include "target/target.h"

namespace redial::internal {

// How a target is reached.
struct Route {
  std::string uri;        // the target to give to gRPC
  std::string authority;  // the host and port dialled; empty if gRPC decides
  // In the order to try them. Empty for a name, and for a target that only gRPC understands.
  std::vector<Address> addresses;
  size_t first_fallback = 0;  // addresses from here on are not the target's own
  std::optional<Proxy> proxy;
  bool local = false;   // every address is loopback or a unix socket
  bool direct = false;  // gRPC's proxy support must be switched off
  bool opaque = false;  // only gRPC can find the addresses
};

struct RouteRules {
  bool fallback = true;
  bool use_proxy = true;
  Settings settings;
  std::vector<Address> localhost;  // what that name stands for
};

Route MakeRoute(const Target& target, const RouteRules& rules);

// What the hosts file says of "localhost". Read once. DNS has no say in where loopback is.
const std::vector<Address>& LocalhostAddresses();

}  // namespace redial::internal

#endif  // REDIAL_TARGET_ROUTE_H_
