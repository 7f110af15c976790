#include "route/address.h"

#include <arpa/inet.h>
#include <net/if.h>
#include <netdb.h>
#include <sys/un.h>

#include <array>
#include <cstring>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include "route/text.h"

namespace redial::internal {
namespace {

constexpr size_t kPortOffset = offsetof(sockaddr_in, sin_port);
static_assert(kPortOffset == offsetof(sockaddr_in6, sin6_port));
constexpr size_t kPathOffset = offsetof(sockaddr_un, sun_path);

template <typename T>
Address Wrap(const T& address, size_t size = sizeof(T)) {
  return {reinterpret_cast<const sockaddr*>(&address), static_cast<socklen_t>(size)};
}

}  // namespace

Address::Address(const sockaddr* address, socklen_t size)
    : bytes_(reinterpret_cast<const char*>(address), size) {
  if (family() != AF_INET6 ||
      !IN6_IS_ADDR_V4MAPPED(&reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr)) {
    return;
  }
  sockaddr_in v4{};
  v4.sin_family = AF_INET;
  v4.sin_port = htons(port());
  std::memcpy(&v4.sin_addr, ip().data() + 12, 4);
  bytes_.assign(reinterpret_cast<const char*>(&v4), sizeof(v4));
}

std::optional<Address> Address::FromIp(absl::string_view host, int port) {
  if (absl::StrContains(host, '\0')) return std::nullopt;
  sockaddr_in v4{};
  v4.sin_family = AF_INET;
  if (inet_pton(AF_INET, std::string(host).c_str(), &v4.sin_addr) == 1) {
    return Wrap(v4).WithPort(port);
  }
  sockaddr_in6 v6{};
  v6.sin6_family = AF_INET6;
  const size_t percent = host.find('%');
  if (inet_pton(AF_INET6, std::string(host.substr(0, percent)).c_str(), &v6.sin6_addr) != 1) {
    return std::nullopt;
  }
  if (percent != absl::string_view::npos) {
    const std::string zone(host.substr(percent + 1));
    if (!absl::SimpleAtoi(zone, &v6.sin6_scope_id)) {
      v6.sin6_scope_id = if_nametoindex(zone.c_str());
    }
    if (v6.sin6_scope_id == 0) return std::nullopt;
  }
  return Wrap(v6).WithPort(port);
}

std::optional<Address> Address::FromPath(absl::string_view path) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  if (path.size() >= sizeof(address.sun_path)) return std::nullopt;
  path.copy(address.sun_path, path.size());
  return Wrap(address, kPathOffset + path.size());
}

int Address::port() const {
  uint16_t port = 0;
  if (!ip().empty()) std::memcpy(&port, &bytes_[kPortOffset], sizeof(port));
  return ntohs(port);
}

absl::string_view Address::ip() const {
  if (family() == AF_INET) return {&bytes_[offsetof(sockaddr_in, sin_addr)], 4};
  if (family() == AF_INET6) return {&bytes_[offsetof(sockaddr_in6, sin6_addr)], 16};
  return {};
}

bool Address::is_loopback() const {
  if (family() == AF_INET) return ip()[0] == 127;
  return ip() == absl::string_view(reinterpret_cast<const char*>(&in6addr_loopback), 16);
}

bool Address::is_wildcard() const {
  return !ip().empty() && ip().find_first_not_of('\0') == absl::string_view::npos;
}

Address Address::WithPort(int port) const {
  Address copy = *this;
  const uint16_t bytes = htons(port);
  std::memcpy(&copy.bytes_[kPortOffset], &bytes, sizeof(bytes));
  return copy;
}

std::string Address::Host() const {
  std::array<char, INET6_ADDRSTRLEN + IF_NAMESIZE> host{};
  getnameinfo(data(), size(), host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

std::string Address::Path() const { return bytes_.substr(kPathOffset); }

std::string Address::ToString() const {
  if (family() != AF_UNIX) return JoinHostPort(Host(), port());
  const std::string path = Path();
  return path[0] == '\0' ? "unix-abstract:" + Printable(path.substr(1)) : "unix:" + Printable(path);
}

std::string Address::ToUri() const {
  if (family() == AF_INET) return "ipv4:" + ToString();
  if (family() == AF_INET6) return "ipv6:" + absl::StrReplaceAll(ToString(), {{"%", "%25"}});
  const std::string path = Path();
  // Write an empty authority, so that a path which begins with two slashes is not parsed as an
  // authority.
  if (path[0] == '/') return "unix://" + PercentEncode(path);
  if (path[0] != '\0') return "unix:" + PercentEncode(path);
  return "unix-abstract:" + absl::StrReplaceAll(PercentEncode(path.substr(1)), {{"/", "%2F"}});
}

bool SharePrefix(absl::string_view a, absl::string_view b, size_t bits) {
  for (size_t bit = 0; bit < std::min({bits, 8 * a.size(), 8 * b.size()}); ++bit) {
    if (((a[bit / 8] ^ b[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
  }
  return true;
}

std::string JoinHostPort(absl::string_view host, int port) {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

HostPort SplitHostPort(absl::string_view text) {
  const size_t close = text.find(']');
  if (absl::StartsWith(text, "[") && close != absl::string_view::npos) {
    absl::string_view rest = text.substr(close + 1);
    if (rest.empty()) return {text.substr(1, close - 1), std::nullopt};
    if (absl::ConsumePrefix(&rest, ":")) return {text.substr(1, close - 1), rest};
  }
  const size_t colon = text.find(':');
  if (colon == absl::string_view::npos || colon != text.rfind(':')) return {text, std::nullopt};
  return {text.substr(0, colon), text.substr(colon + 1)};
}

std::optional<Address> OwnAddress(int fd) {
  sockaddr_storage own{};
  socklen_t size = sizeof(own);
  if (getsockname(fd, reinterpret_cast<sockaddr*>(&own), &size) != 0) return std::nullopt;
  return Address(reinterpret_cast<sockaddr*>(&own), size);
}

}  // namespace redial::internal
