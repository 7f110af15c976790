#ifndef REDIAL_DIAL_TCP_DIAL_H_
#define REDIAL_DIAL_TCP_DIAL_H_

#include <optional>
#include <string>

#include "route/address.h"
#include "runtime/system.h"

namespace redial::internal {

// Whether gRPC uses IPv6 sockets. It does so only if this machine has the loopback address ::1.
bool GrpcDialsIpv6();
// Returns the bytes of the sockaddr that gRPC would pass to connect() for `address`. If gRPC uses
// IPv6 sockets, an IPv4 address becomes an IPv4-mapped IPv6 address.
std::string BytesAsGrpcDials(const Address& address);

// A non-blocking TCP connect. The socket may later be handed to gRPC, which calls connect() on it
// again. On Linux, the first connect() after a non-blocking connect has finished returns success,
// and any further one fails with EISCONN. This class leaves that one success for gRPC, by calling
// connect() only once. The socket has the address family that gRPC would choose, because gVisor
// checks the family of the address that gRPC passes to connect().
class TcpDial {
 public:
  // If `tests_port_only`, the dial only finds out whether the port is open. It withholds the last
  // packet of the TCP handshake and then resets, so a Linux server never accepts the connection.
  // The socket is bound to `source`, if given, unless `address` is loopback.
  TcpDial(const Address& address, bool tests_port_only,
          const std::optional<Address>& source = std::nullopt);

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
