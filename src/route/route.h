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
  // The addresses to connect to, in order. Empty for a name that must be looked up, and for a
  // target that only gRPC understands. If `tunnels` is set, they are the proxy's addresses.
  std::vector<Address> addresses;
  size_t first_fallback = 0;  // the index in `addresses` of the first that is not the target's own
  std::optional<Proxy> proxy;
  // A sentence for the user if a proxy environment variable does not have the effect that was
  // plainly intended. Usually empty.
  std::string proxy_note;
  bool local = false;  // every address is loopback or a unix socket
  // True if the addresses are alternative ways to reach this machine, and not a choice of servers.
  bool localhost = false;
  bool direct = false;  // gRPC's proxy support must be switched off
  bool opaque = false;  // only gRPC can find, or reach, the addresses

  bool tunnels = false;           // redial, not gRPC, asks the proxy for a tunnel
  std::optional<Address> source;  // the local address that sockets are bound to

  // Whether redial finds the addresses and reaches them as gRPC would.
  bool can_connect() const { return !opaque && (!proxy || tunnels); }
  // Whether the route needs a socket that redial has connected, because gRPC's own would not use
  // the tunnel or the source address.
  bool needs_own_socket() const { return tunnels || source; }
  // Whether redial must look a name up to find the addresses.
  bool has_name() const { return can_connect() && addresses.empty(); }
};

struct RouteRules {
  bool fallback = true;
  bool use_proxy = true;
  ProxyRules proxy;
  // A proxy given in the options. It overrides the environment variables.
  std::optional<Proxy> chosen_proxy;
  // The addresses that "localhost" stands for.
  std::vector<Address> localhost;
};

Route MakeRoute(const Target& target, const RouteRules& rules);

// Whether `target` is a loopback address, in any spelling, or a unix socket.
bool IsOnThisMachine(const Target& target);

// Changes `route` so that redial, not gRPC, connects to its proxy and asks for the tunnel.
void TakeOverTunnel(Route& route);

// A gRPC target for these addresses, which may be of both families.
std::string ListUri(const std::vector<Address>& addresses);

// Whether gRPC has been told to use the system's resolver, and not c-ares.
bool GrpcAsksOnlySystem();

// The addresses that gRPC would find for "localhost". No name server is asked.
std::vector<Address> LocalhostAddresses();

}  // namespace redial::internal

#endif  // REDIAL_ROUTE_ROUTE_H_
