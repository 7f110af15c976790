#include "dial/tcp_dial.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>

#include <cerrno>

#include "dial/socket_calls.h"

namespace redial::internal {
namespace {

const sockaddr* AsSockaddr(const std::string& bytes) {
  return reinterpret_cast<const sockaddr*>(bytes.data());
}

// When a closed local port in the ephemeral range is dialled, the kernel can pick that same port as
// the source, and the socket then connects to itself.
bool ConnectedToItself(int fd, const Address& peer) {
  return peer.family() != AF_UNIX && OwnAddress(fd) == peer;
}

// Whether this machine has a source address for `peer`. A TCP connect() returns EADDRNOTAVAIL both
// when it has none and when no port is free. A UDP connect() tells the two apart, because UDP has
// its own ports, and it sends nothing.
bool HasSourceAddress(const Address& peer) {
  const Fd udp(socket(peer.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return connect(udp.get(), peer.data(), peer.size()) == 0;
}

// Returns zero on success, and otherwise an errno.
int Bind(int fd, const Address& source, const Address& peer) {
  if (source.family() != peer.family()) return EAFNOSUPPORT;
  // Leave the choice of port to connect(). Otherwise each socket would reserve a port of its own,
  // which sockets with different peers could not share.
  SetOption(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
  const std::string bytes = BytesAsGrpcDials(source);
  return bind(fd, AsSockaddr(bytes), bytes.size()) == 0 ? 0 : errno;
}

}  // namespace

bool GrpcDialsIpv6() {
  static const bool kHasIpv6 = [] {
    const Address loopback = *Address::FromIp("::1", 0);
    const Fd fd(socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0));
    return bind(fd.get(), loopback.data(), loopback.size()) == 0;
  }();
  return kHasIpv6;
}

std::string BytesAsGrpcDials(const Address& address) {
  if (address.family() != AF_INET || !GrpcDialsIpv6())
    return {reinterpret_cast<const char*>(address.data()), address.size()};
  // The offset of the IPv4 address within an IPv4-mapped IPv6 address, which begins with ten zero
  // bytes and two 0xff bytes.
  constexpr size_t kIpv4At = 12;
  sockaddr_in6 mapped{};
  mapped.sin6_family = AF_INET6;
  mapped.sin6_port = htons(address.port());
  mapped.sin6_addr.s6_addr[kIpv4At - 2] = mapped.sin6_addr.s6_addr[kIpv4At - 1] = 0xff;
  std::copy(address.ip().begin(), address.ip().end(), mapped.sin6_addr.s6_addr + kIpv4At);
  return {reinterpret_cast<const char*>(&mapped), sizeof(mapped)};
}

TcpDial::TcpDial(const Address& address, bool tests_port_only, const std::optional<Address>& source)
    : address_(address) {
  const std::string peer = BytesAsGrpcDials(address);
  const int family = AsSockaddr(peer)->sa_family;
  fd_ = Fd(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd_) {
    error_ = errno;
    return;
  }
  if (family != address.family()) SetOption(fd(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
  // This socket may happen to get a local server's port as its source port. SO_REUSEADDR lets the
  // server bind that port all the same.
  SetOption(fd(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (source && !address.is_loopback()) error_ = Bind(fd(), *source, address);
  if (error_ != 0) return;
  if (tests_port_only) SetOption(fd(), IPPROTO_TCP, TCP_QUICKACK, 0);
  if (connect(fd(), AsSockaddr(peer), peer.size()) != 0) error_ = errno;
  if (error_ == EADDRNOTAVAIL && HasSourceAddress(address)) error_ = EADDRINUSE;
  if (error_ != 0 && error_ != EINPROGRESS) return;
  if (error_ == 0) CheckOpen();
  // A port test must end with a reset, so that the server's accept() never sees the connection. A
  // zero linger makes close() send that reset. If the connect has already failed, there is no
  // connection to reset.
  if (Poll().value_or(0) == 0 && tests_port_only)
    SetOption(fd(), SOL_SOCKET, SO_LINGER, linger{1, 0});
}

std::optional<int> TcpDial::Poll() {
  if (error_ != EINPROGRESS) return error_;
  int error = GetOption<int>(fd(), SOL_SOCKET, SO_ERROR);
  if (error == 0) {
    const int events = PollNow(fd(), POLLOUT);
    if (events == 0) return std::nullopt;
    if ((events & POLLERR) != 0) error = GetOption<int>(fd(), SOL_SOCKET, SO_ERROR);
  }
  // A reset, unlike a refusal, comes from a peer that had accepted the connection, so the connect
  // counts as successful.
  error_ = error == ECONNRESET || error == EPIPE ? 0 : error;
  if (error_ == 0) CheckOpen();
  return error_;
}

void TcpDial::CheckOpen() {
  // This socket may be handed to gRPC. gRPC always creates a socket of its own, which our socket
  // mutator then replaces with this one. So gRPC needs one more free descriptor.
  if (!Fd(fcntl(fd(), F_DUPFD_CLOEXEC, 0))) error_ = EMFILE;
  if (!ConnectedToItself(fd(), address_)) return;
  SetOption(fd(), SOL_SOCKET, SO_LINGER, linger{1, 0});
  error_ = ECONNREFUSED;
}

}  // namespace redial::internal
