#ifndef REDIAL_PROBE_TCP_DIAL_H_
#define REDIAL_PROBE_TCP_DIAL_H_

#include <optional>

#include "route/address.h"
#include "runtime/system.h"

namespace redial::internal {

// A connect() that does not block.
class TcpDial {
 public:
  // A knock only finds out whether the port is open. It withholds the last packet of the TCP
  // handshake and then resets, so a Linux server never accepts it.
  TcpDial(const Address& address, bool knock);

  // Zero once connected, an errno once failed, and unset until then. Ask again when fd() is
  // writable. Lack of a local port reads as EADDRINUSE.
  std::optional<int> Poll();
  int fd() const { return fd_.get(); }

 private:
  const Address address_;
  Fd fd_;
  int error_ = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_PROBE_TCP_DIAL_H_
