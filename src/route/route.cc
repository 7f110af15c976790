#include "route/route.h"

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

namespace redial::internal {
namespace {

Address Loopback(int family, int port) {
  return *Address::FromIp(family == AF_INET ? "127.0.0.1" : "::1", port);
}

bool IsLocalhost(absl::string_view host) {
  return absl::EqualsIgnoreCase(absl::StripSuffix(host, "."), "localhost");
}

bool IsLocal(const Address& address) {
  return address.is_loopback() || address.family() == AF_UNIX;
}

void Add(std::vector<Address>& addresses, const Address& address) {
  if (!Contains(addresses, address)) addresses.push_back(address);
}

// gRPC sorts a name's addresses as RFC 6724 says, which puts ::1 before 127.0.0.1.
void AddLocalhost(std::vector<Address>& addresses, const std::vector<Address>& localhost,
                  int port) {
  for (const int family : {AF_INET6, AF_INET}) {
    for (const Address& address : localhost) {
      if (address.family() == family && address.is_loopback()) {
        Add(addresses, address.WithPort(port));
      }
    }
  }
}

void FindAddresses(const Target& target, const RouteRules& rules, Route& route) {
  const Address v4 = Loopback(AF_INET, target.port);
  const Address v6 = Loopback(AF_INET6, target.port);
  std::vector<Address>& addresses = route.addresses;
  for (const Address& address : target.addresses) {
    Add(addresses, address.is_wildcard() ? Loopback(address.family(), address.port()) : address);
  }
  const bool localhost = addresses.empty() && IsLocalhost(target.host);
  if (localhost) AddLocalhost(addresses, rules.localhost, target.port);
  if (localhost && addresses.empty()) addresses = {v6, v4};
  route.first_fallback = addresses.size();
  route.localhost = target.kind == Target::Kind::kHost && !addresses.empty() &&
                    (localhost || addresses[0] == v4 || addresses[0] == v6);
  if (rules.fallback && route.localhost) {
    Add(addresses, v4);
    AddLocalhost(addresses, rules.localhost, target.port);
    Add(addresses, v6);
  }
}

}  // namespace

// gRPC has no scheme for a list of both families, so a mixed list is written as IPv6, with its IPv4
// addresses in IPv4-mapped form.
std::string ListUri(const std::vector<Address>& addresses) {
  if (addresses.size() == 1) return addresses[0].ToUri();
  const bool v4 = std::all_of(addresses.begin(), addresses.end(),
                              [](const Address& address) { return address.family() == AF_INET; });
  const auto append = [v4](std::string* uri, const Address& address) {
    *uri += v4 || address.family() == AF_INET6
                ? address.ToUri().substr(sizeof("ipvN"))
                : JoinHostPort("::ffff:" + address.Host(), address.port());
  };
  return (v4 ? "ipv4:" : "ipv6:") + absl::StrJoin(addresses, ",", append);
}

Route MakeRoute(const Target& target, const RouteRules& rules) {
  Route route;
  FindAddresses(target, rules, route);
  const std::vector<Address>& addresses = route.addresses;
  const bool may_use_proxy =
      rules.use_proxy && std::none_of(addresses.begin(), addresses.end(), IsLocal);
  if (target.kind == Target::Kind::kOther) {
    Route other;
    other.uri = target.uri;
    other.direct = !may_use_proxy || absl::StartsWith(target.uri, "vsock:");
    other.opaque = true;
    return other;
  }
  route.local = !addresses.empty() && std::all_of(addresses.begin(), addresses.end(), IsLocal);
  if (may_use_proxy && rules.chosen_proxy) {
    route.proxy = rules.chosen_proxy;
  } else if (may_use_proxy) {
    route.proxy = FindProxy(target.host, rules.proxy);
    route.proxy_note = FindProxyMistake(target.host, route.proxy, rules.proxy);
  }
  route.direct = !route.proxy;
  route.authority = target.kind == Target::Kind::kUnix
                        ? target.host
                        : JoinHostPort(target.host.substr(0, target.host.find('%')), target.port);
  // With a proxy, the client does not connect to the target's addresses, so drop them. The proxy is
  // asked for a tunnel to `route.authority` instead. A tunnel leads to a single host, so for a
  // target that lists several addresses, `route.authority` holds only the first.
  if (route.proxy) route.addresses.clear();
  route.uri = addresses.empty() ? "dns:///" + route.authority : ListUri(addresses);
  route.opaque = !route.local && !route.proxy && HasAddressProxy(rules.proxy);
  return route;
}

bool IsOnThisMachine(const Target& target) {
  return target.kind == Target::Kind::kUnix || IsLocalhost(target.host) ||
         std::any_of(target.addresses.begin(), target.addresses.end(),
                     [](const Address& one) { return IsLocal(one) || one.is_wildcard(); });
}

void TakeOverTunnel(Route& route) {
  route.tunnels = true;
  if (const std::optional<Address> numeric = Address::FromIp(route.proxy->host, route.proxy->port))
    route.addresses = {*numeric};
  // Avoid looking up "localhost": c-ares 1.18 leaks a little memory each time.
  if (IsLocalhost(route.proxy->host))
    AddLocalhost(route.addresses, LocalhostAddresses(), route.proxy->port);
  route.first_fallback = route.addresses.size();
}

bool GrpcAsksOnlySystem() {
  const char* const choice = std::getenv("GRPC_DNS_RESOLVER");
  return choice != nullptr && absl::EqualsIgnoreCase(choice, "native");
}

std::vector<Address> LocalhostAddresses() {
  static const auto* const kInHostsFile = [] {
    auto* addresses = new std::vector<Address>;
    std::ifstream hosts("/etc/hosts");
    for (std::string line; std::getline(hosts, line);) {
      const std::vector<std::string> words = absl::StrSplit(
          line.substr(0, line.find('#')), absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
      if (std::none_of(words.begin(), words.end(), IsLocalhost)) continue;
      if (const auto address = Address::FromIp(words[0], 0)) addresses->push_back(*address);
    }
    return addresses;
  }();
  std::vector<Address> addresses = *kInHostsFile;
  if (GrpcAsksOnlySystem()) return addresses;
  // For a family that the hosts file leaves out, c-ares returns the usual loopback address, so do
  // the same.
  for (const int family : {AF_INET, AF_INET6}) {
    const auto is_of_family = [&](const Address& one) { return one.family() == family; };
    if (std::none_of(addresses.begin(), addresses.end(), is_of_family))
      addresses.push_back(Loopback(family, /*port=*/0));
  }
  return addresses;
}

}  // namespace redial::internal
