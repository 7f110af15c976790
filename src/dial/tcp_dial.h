#ifndef REDIAL_DIAL_TCP_DIAL_H_
#define REDIAL_DIAL_TCP_DIAL_H_

#include <optional>
#include <string>

#include "route/address.h"
#include "runtime/system.h"

namespace redial::internal {

// Whether this machine has ::1. Without it, gRPC makes no IPv6 socket.
bool GrpcDialsIpv6();
// The sockaddr that gRPC would give to connect(). Where it can, it maps IPv4 into IPv6.
std::string BytesAsGrpcDials(const Address& address);

// A non-blocking TCP connect. It calls connect() only once, because the socket may be handed to
// gRPC, whose own connect() succeeds only if it is the second. The socket has the address family
// that gRPC would choose, since gVisor checks the family in that second call too.
class TcpDial {
 public:
  // If `unseen`, the dial only finds out whether the port is open. It withholds the last packet of
  // the TCP handshake and then resets, so a Linux server never accepts the connection. The socket
  // is bound to `source`, if given, unless `address` is loopback.
  TcpDial(const Address& address, bool unseen, const std::optional<Address>& source = std::nullopt);

  // Returns zero once connected, an errno once failed, and unset until then. Call again when fd()
  // is writable. If no local port is free, the error is EADDRINUSE.
  std::optional<int> Poll();
  const Address& address() const { return address_; }
  int fd() const { return fd_.get(); }

 private:
  void CheckOpen();

  const Address address_;
  Fd fd_;
  int error_ = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_TCP_DIAL_H_
