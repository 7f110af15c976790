#ifndef REDIAL_ROUTE_ADDRESS_H_
#define REDIAL_ROUTE_ADDRESS_H_

#include <sys/socket.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include <absl/strings/string_view.h>

namespace redial::internal {

// A numeric socket address: IPv4, IPv6 or unix. An IPv4-mapped address is held as IPv4.
class Address {
 public:
  Address() = default;
  Address(const sockaddr* address, socklen_t size);

  // Parses `host` as an IP address. An IPv6 address must have no brackets, and may have a zone, as
  // in "fe80::1%eth0".
  static std::optional<Address> FromIp(absl::string_view host, int port);
  // Returns the address of a unix socket, or nullopt if `path` is too long. A leading NUL byte in
  // `path` selects Linux's abstract namespace.
  static std::optional<Address> FromPath(absl::string_view path);

  const sockaddr* data() const { return reinterpret_cast<const sockaddr*>(bytes_.data()); }
  socklen_t size() const { return static_cast<socklen_t>(bytes_.size()); }
  int family() const { return bytes_.empty() ? AF_UNSPEC : data()->sa_family; }
  int port() const;
  // The 4 or 16 bytes of an IP address.
  absl::string_view ip() const;
  bool is_loopback() const;
  bool is_wildcard() const;

  Address WithPort(int port) const;
  std::string Host() const;
  // Returns the address as printable text, such as "127.0.0.1:80", "[::1]:80" or "unix:PATH".
  std::string ToString() const;
  // A gRPC target that reaches this address alone.
  std::string ToUri() const;

  bool operator==(const Address& other) const { return bytes_ == other.bytes_; }
  bool operator!=(const Address& other) const { return bytes_ != other.bytes_; }

 private:
  std::string Path() const;

  std::string bytes_;
};

inline bool Contains(const std::vector<Address>& addresses, const Address& address) {
  return std::find(addresses.begin(), addresses.end(), address) != addresses.end();
}

// Whether the first `bits` bits of `a` and `b` are equal. Bits beyond the end of the shorter string
// are ignored.
bool SharePrefix(absl::string_view a, absl::string_view b, size_t bits);

// "host:port", with brackets around an IPv6 host.
std::string JoinHostPort(absl::string_view host, int port);

struct HostPort {
  absl::string_view host;  // without brackets
  std::optional<absl::string_view> port;
};
// Splits at the colon after the host. An IPv6 address without brackets is taken as a host with no
// port.
HostPort SplitHostPort(absl::string_view text);

// The address that the socket `fd` is bound to.
std::optional<Address> OwnAddress(int fd);

}  // namespace redial::internal

#endif  // REDIAL_ROUTE_ADDRESS_H_
