#include "dial/listeners.h"

#include <ifaddrs.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <optional>
#include <set>

#include <absl/strings/str_cat.h>

#include "runtime/mutex.h"
#include "runtime/system.h"

namespace redial::internal {
namespace {

struct Listener {
  Address address;
  uint32_t inode;
  bool dual_stack;
  bool full;  // true if its accept queue is full
};

Listener ToListener(nlmsghdr* header) {
  auto& message = *static_cast<inet_diag_msg*>(NLMSG_DATA(header));
  bool dual_stack = false;
  int left = static_cast<int>(header->nlmsg_len - NLMSG_LENGTH(sizeof(message)));
  for (auto* field = reinterpret_cast<rtattr*>(&message + 1); RTA_OK(field, left);
       field = RTA_NEXT(field, left)) {
    if (field->rta_type == INET_DIAG_SKV6ONLY)
      dual_stack = *static_cast<char*>(RTA_DATA(field)) == 0;
  }
  sockaddr_in v4{};
  sockaddr_in6 v6{};
  v4.sin_family = AF_INET;
  v6.sin6_family = AF_INET6;
  v4.sin_port = v6.sin6_port = message.id.idiag_sport;
  std::memcpy(&v4.sin_addr, message.id.idiag_src, sizeof(v4.sin_addr));
  std::memcpy(&v6.sin6_addr, message.id.idiag_src, sizeof(v6.sin6_addr));
  return {message.idiag_family == AF_INET ? Address(reinterpret_cast<sockaddr*>(&v4), sizeof(v4))
                                          : Address(reinterpret_cast<sockaddr*>(&v6), sizeof(v6)),
          message.idiag_inode, dual_stack, message.idiag_rqueue > message.idiag_wqueue};
}

// Appends the sockets that listen on `port`, or on any port if `port` is 0. This uses netlink
// because netlink can filter by socket state, whereas /proc/net/tcp lists every connection too. The
// request is an inet_diag_req, which covers IPv4 and IPv6 in one pass. The newer inet_diag_req_v2
// needs one request per address family.
void ReadListeners(int netlink, int port, std::vector<Listener>& listeners) {
  struct {
    nlmsghdr header;
    inet_diag_req body;
  } request{};
  request.header = {sizeof(request), TCPDIAG_GETSOCK, NLM_F_REQUEST | NLM_F_DUMP, 0, 0};
  // The value of TCP_LISTEN. The C library's <netinet/tcp.h> defines that name, but the kernel's
  // headers do not.
  constexpr int kListening = 10;
  request.body.idiag_states = 1U << kListening;
  request.body.id.idiag_sport = htons(port);  // a port of 0 matches listeners on every port
  if (send(netlink, &request, sizeof(request), 0) < 0) return;
  alignas(nlmsghdr) std::array<char, 8192> block;
  for (ssize_t size = 0; (size = recv(netlink, block.data(), block.size(), MSG_DONTWAIT)) > 0;) {
    for (auto* header = reinterpret_cast<nlmsghdr*>(block.data()); NLMSG_OK(header, size);
         header = NLMSG_NEXT(header, size)) {
      if (header->nlmsg_type != TCPDIAG_GETSOCK) return;
      listeners.push_back(ToListener(header));
    }
  }
}

// Returns the listeners on the ports of `addresses`, and perhaps those on other ports too.
std::vector<Listener> ListenersFor(const std::vector<Address>& addresses) {
  std::set<int> ports;
  for (const Address& address : addresses) {
    if (address.family() != AF_UNIX) ports.insert(address.port());
  }
  std::vector<Listener> listeners;
  if (ports.empty()) return listeners;
  const Fd netlink(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  ReadListeners(netlink.get(), ports.size() == 1 ? *ports.begin() : 0, listeners);
  return listeners;
}

std::vector<Address> OwnAddresses() {
  std::vector<Address> addresses;
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return addresses;
  for (const ifaddrs* one = all; one != nullptr; one = one->ifa_next) {
    const int family = one->ifa_addr != nullptr ? one->ifa_addr->sa_family : AF_UNSPEC;
    if (family == AF_INET) addresses.emplace_back(one->ifa_addr, sizeof(sockaddr_in));
    if (family == AF_INET6) addresses.emplace_back(one->ifa_addr, sizeof(sockaddr_in6));
  }
  freeifaddrs(all);
  return addresses;
}

// Pairs each of `addresses` with every socket that listens on that address's port, whichever IP
// address the socket is bound to. Skips addresses that do not belong to this machine. For example,
// 127.0.0.1:80 is paired with a listener on 0.0.0.0:80, and also with a listener on [::1]:80.
std::vector<std::pair<Address, Listener>> ListenersBeside(const std::vector<Address>& addresses) {
  std::vector<std::pair<Address, Listener>> beside;
  const std::vector<Listener> listeners = ListenersFor(addresses);
  std::optional<std::vector<Address>> own;
  for (const Address& address : addresses) {
    for (const Listener& listener : listeners) {
      if (listener.address.port() != address.port()) continue;
      if (!address.is_loopback() && !own) own = OwnAddresses();
      if (address.is_loopback() || Contains(*own, address.WithPort(0)))
        beside.emplace_back(address, listener);
    }
  }
  return beside;
}

// Ranks `listener` as the kernel would for a connection to `address`: highest for the exact
// address, then the wildcard of its family, then a dual-stack wildcard. Zero if it does not match.
int Fit(const Listener& listener, const Address& address) {
  if (listener.address.ip() == address.ip()) return 3;
  if (!listener.address.is_wildcard()) return 0;
  if (listener.address.family() == address.family()) return 2;
  return listener.dual_stack ? 1 : 0;
}

// Whether the `sockets` are known to belong to more than one process. One server may open a
// listener for each of its threads, so the result is false if one process holds them all, or if
// some belong to a process that cannot be inspected.
bool HaveSeveralOwners(const std::set<std::string>& sockets) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::directory_iterator end;
  std::set<std::string> unseen = sockets;
  for (fs::directory_iterator process("/proc", error); process != end; process.increment(error)) {
    std::set<std::string> missing = sockets;
    for (fs::directory_iterator fd(process->path() / "fd", error); fd != end; fd.increment(error)) {
      const std::string socket = fs::read_symlink(fd->path(), error);
      missing.erase(socket);
      unseen.erase(socket);
    }
    if (missing.empty()) return false;
  }
  return unseen.empty();
}

}  // namespace

bool IsOwnAddress(const Address& address) {
  return address.is_loopback() || Contains(OwnAddresses(), address.WithPort(0));
}

bool HasIpv6Network() {
  const std::vector<Address> own = OwnAddresses();
  return std::any_of(own.begin(), own.end(), [](const Address& one) {
    return one.family() == AF_INET6 && !one.is_loopback() && !SharePrefix(one.ip(), "\xfe\x80", 10);
  });
}

bool HasFullQueue(const std::vector<Address>& silent) {
  const auto beside = ListenersBeside(silent);
  return std::any_of(beside.begin(), beside.end(), [](const auto& pair) {
    return pair.second.full && Fit(pair.second, pair.first) > 0;
  });
}

std::set<uint32_t> ListenersOf(const Address& address) {
  std::set<uint32_t> inodes;
  int best_fit = 1;
  for (const auto& [same, listener] : ListenersBeside({address})) {
    const int fit = Fit(listener, address);
    if (fit > best_fit) inodes.clear();
    best_fit = std::max(best_fit, fit);
    if (fit == best_fit) inodes.insert(listener.inode);
  }
  return inodes;
}

std::vector<Address> OpenElsewhere(const std::vector<Address>& refused) {
  std::vector<Address> others;
  for (const auto& [address, listener] : ListenersBeside(refused)) {
    // The address refused us although it has a listener: either that has only just started, or a
    // firewall refuses on its behalf. In both cases, listeners on other addresses would not explain
    // the failure, so return none.
    if (Fit(listener, address) > 0) return {};
    if (!Contains(others, listener.address)) others.push_back(listener.address);
  }
  return others;
}

std::string SharedPortWarning(const Address& address) {
  std::set<std::string> sockets;
  for (const uint32_t inode : ListenersOf(address))
    sockets.insert(absl::StrCat("socket:[", inode, "]"));
  if (sockets.size() < 2) return "";

  static Mutex mutex;
  static auto* const kLatest = new std::pair<std::set<std::string>, bool>;
  const MutexLock lock(mutex);
  if (kLatest->first != sockets) *kLatest = {sockets, HaveSeveralOwners(sockets)};
  if (!kLatest->second) return "";
  return absl::StrCat(sockets.size(), " listeners share ", address.ToString(),
                      ", so its clients are split between them. If they are different jobs, give "
                      "each its own port; grpc.so_reuseport=0 on a server makes this an error.");
}

}  // namespace redial::internal
