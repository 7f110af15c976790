#include "probe/tcp_dial.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <cerrno>

namespace redial::internal {
namespace {

// gRPC's resolver needs these too. Without them it fails silently, and then waits out its backoff.
constexpr int kMoreDescriptorsForGrpc = 2;

template <typename T>
void SetOption(int fd, int level, int name, const T& value) {
  setsockopt(fd, level, name, &value, sizeof(value));
}

// A closed local port in the ephemeral range can be picked as the source port, and then answers
// itself.
bool ConnectedToItself(int fd, const Address& peer) {
  sockaddr_storage own{};
  socklen_t size = sizeof(own);
  return peer.family() != AF_UNIX &&
         getsockname(fd, reinterpret_cast<sockaddr*>(&own), &size) == 0 &&
         Address(reinterpret_cast<sockaddr*>(&own), size) == peer;
}

// TCP says EADDRNOTAVAIL both for no free port and for no source address. UDP has its own ports,
// and its connect() sends nothing.
bool HasSourceAddress(const Address& peer) {
  const Fd udp(socket(peer.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return connect(udp.get(), peer.data(), peer.size()) == 0;
}

}  // namespace

TcpDial::TcpDial(const Address& address, bool knock)
    : address_(address),
      fd_(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)) {
  if (!fd_) {
    error_ = errno;
    return;
  }
  // The server can then bind its port even in the instant that this socket holds it.
  SetOption(fd(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (knock) SetOption(fd(), IPPROTO_TCP, TCP_QUICKACK, 0);
  if (connect(fd(), address.data(), address.size()) != 0) error_ = errno;
  if (error_ == EADDRNOTAVAIL && HasSourceAddress(address)) error_ = EADDRINUSE;
  if (error_ != 0 && error_ != EINPROGRESS) return;
  // On loopback the outcome is already known.
  if (Poll().value_or(0) == 0 && knock) SetOption(fd(), SOL_SOCKET, SO_LINGER, linger{1, 0});
}

std::optional<int> TcpDial::Poll() {
  if (error_ != EINPROGRESS) return error_;
  const int error = connect(fd(), address_.data(), address_.size()) == 0 ? 0 : errno;
  if (error == EALREADY || error == EINPROGRESS) return std::nullopt;
  // A reset, unlike a refusal, comes from a peer that had accepted.
  error_ = error == EISCONN || error == ECONNRESET || error == EPIPE ? 0 : error;
  if (error_ == 0 && !HasSpareDescriptors(kMoreDescriptorsForGrpc)) error_ = EMFILE;
  if (error_ == 0 && ConnectedToItself(fd(), address_)) {
    SetOption(fd(), SOL_SOCKET, SO_LINGER, linger{1, 0});
    error_ = ECONNREFUSED;
  }
  return error_;
}

}  // namespace redial::internal
