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

// A connect() that does not block. It is called only once, because the hand-off needs the second.
// The socket is of the family that gRPC would choose, since gVisor checks that of the second too.
class TcpDial {
 public:
  // One that is `unseen` only finds out whether the port is open. It withholds the last packet of
  // the TCP handshake and then resets, so a Linux server never accepts it.
  // It leaves from `source`, unless `address` is loopback.
  TcpDial(const Address& address, bool unseen, const std::optional<Address>& source = std::nullopt);

  // Zero once connected, an errno once failed, and unset until then. Ask again when fd() is
  // writable. Lack of a local port reads as EADDRINUSE.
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
