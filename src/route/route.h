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
  // The target to give to a gRPC channel that opens its own sockets instead of using redial's.
  std::string uri;
  // The host and port that are dialled, as an HTTP/2 authority. Empty if gRPC chooses it.
  std::string authority;
  // The addresses to connect to, in order. Empty for a name that must be looked up, and for a
  // target that only gRPC understands. If `tunnels` is set, they are the proxy's addresses.
  std::vector<Address> addresses;
  // `addresses` holds the target's own addresses, followed by any fallback addresses that redial
  // adds. This is the index at which the fallback addresses begin.
  size_t first_fallback = 0;
  std::optional<Proxy> proxy;
  // A sentence for the user if a proxy environment variable does not have the effect that was
  // plainly intended. Usually empty.
  std::string proxy_note;
  bool local = false;  // every address is loopback or a unix socket
  // True if the target is the single host "localhost", 127.0.0.1 or ::1, or a wildcard address such
  // as 0.0.0.0. `addresses` then holds alternative ways to reach this machine, and not a choice of
  // servers. This is narrower than `local`, which is also true for a unix socket, for 127.0.0.2,
  // and for a list of loopback addresses.
  bool localhost = false;
  // True if gRPC's own proxy support must be switched off for this channel.
  bool direct = false;
  // True if redial cannot resolve or reach the target's addresses itself, and must leave that to
  // gRPC.
  bool opaque = false;

  // True if redial, rather than gRPC, asks the proxy for a tunnel.
  bool tunnels = false;
  std::optional<Address> source;  // the local address that sockets are bound to

  // Whether redial can find the addresses and connect to them by itself, in the same way as gRPC
  // would.
  bool can_connect() const { return !opaque && (!proxy || tunnels); }
  // Whether the route needs a socket that redial has connected, because a socket opened by gRPC
  // would not use the tunnel or the source address.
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
