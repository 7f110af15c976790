#ifndef REDIAL_ROUTE_ROUTE_H_
#define REDIAL_ROUTE_ROUTE_H_

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "route/address.h"
#include "route/proxy.h"
#include "route/target.h"

namespace redial::internal {

// How a target is reached.
struct Route {
  std::string uri;        // the target for a gRPC channel that dials for itself
  std::string authority;  // the host and port dialled; empty if gRPC decides
  // In the order to try them. Empty for a name, and for a target that only gRPC understands. With a
  // tunnel they are the proxy's.
  std::vector<Address> addresses;
  size_t first_fallback = 0;  // addresses from here on are not the target's own
  std::optional<Proxy> proxy;
  // A sentence on a proxy variable that is not read as its writer meant. Usually empty.
  std::string proxy_note;
  bool local = false;  // every address is loopback or a unix socket
  bool localhost =
      false;            // the addresses are the spellings of this machine, not a choice of servers
  bool direct = false;  // gRPC's proxy support must be switched off
  bool opaque = false;  // only gRPC can find, or reach, the addresses

  bool tunnels = false;           // redial, not gRPC, asks the proxy for a tunnel
  std::optional<Address> source;  // the local address that sockets are bound to

  // Whether redial finds the addresses and reaches them as gRPC would.
  bool can_connect() const { return !opaque && (!proxy || tunnels); }
  // Whether a socket that gRPC dialled for itself would go another way.
  bool needs_own_socket() const { return tunnels || source; }
  // Whether it finds them by looking a name up.
  bool has_name() const { return can_connect() && addresses.empty(); }
};

struct RouteRules {
  bool fallback = true;
  bool use_proxy = true;
  ProxyRules proxy;
  std::optional<Proxy> chosen_proxy;  // which wins over the variables
  std::vector<Address> localhost;     // what that name stands for
};

Route MakeRoute(const Target& target, const RouteRules& rules);

// Whether it is loopback, in any spelling, or a unix socket.
bool IsOnThisMachine(const Target& target);

// From now on redial, not gRPC, connects to the route's proxy.
void TakeOverTunnel(Route& route);

// A gRPC target for these addresses, which may be of both families.
std::string ListUri(const std::vector<Address>& addresses);

// Whether gRPC has been told to use the system's resolver, and not c-ares.
bool GrpcAsksOnlySystem();

// What gRPC would find for "localhost". DNS has no say in where loopback is.
std::vector<Address> LocalhostAddresses();

}  // namespace redial::internal

#endif  // REDIAL_ROUTE_ROUTE_H_
