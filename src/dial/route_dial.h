#ifndef REDIAL_DIAL_ROUTE_DIAL_H_
#define REDIAL_DIAL_ROUTE_DIAL_H_

#include <deque>
#include <optional>
#include <string>

#include "dial/tcp_dial.h"
#include "dial/tunnel_exchange.h"
#include "options/destination.h"
#include "runtime/loop.h"

namespace redial::internal {

// Opens a socket that leads to the server: a TCP connection from the route's source address and, if
// the route has a proxy, a tunnel through that. It reads none of the server's bytes. Use only on
// the event-loop thread.
class RouteDial {
 public:
  // `address` is the address to connect to, which is the proxy's if the route has a proxy. If
  // `tests_port_only`, the dial only tests whether the port is open (see TcpDial). `on_news` runs
  // later, when error() or tunnel() has changed, and may destroy this object. `to` must outlive
  // this object.
  RouteDial(const Destination& to, Address address, bool tests_port_only, Task on_news);

  // The result of the TCP connection: zero once connected, an errno once failed, and unset until
  // then.
  std::optional<int> error() const { return error_; }
  const Tunnel& tunnel() const { return tunnel_; }
  bool done() const { return error_ && !tunnel_.pending(); }
  bool open() const { return done() && error_ == 0 && !tunnel_.failed(); }
  // The descriptor may change until done() is true.
  int fd() const { return dial_->fd(); }
  const Address& address() const { return address_; }

 private:
  void Connect();
  void OnConnecting();
  void OnLookUp(const Lookup& lookup);
  void AskForTunnel();
  void OnProxyBytes();
  void Send();
  void Await(uint32_t events, void (RouteDial::*step)());

  const Destination& to_;
  const Address address_;
  const bool tests_port_only_;
  const Task on_news_;
  std::optional<int> error_;
  Tunnel tunnel_;
  // The hosts to which the proxy has not yet been asked for a tunnel. There can be several if the
  // server's name was resolved on this machine, to several IP addresses.
  std::deque<std::string> hosts_;
  Job lookup_;
  std::optional<TunnelExchange> exchange_;
  std::optional<TcpDial> dial_;
  // Declared last, so that the watch is cancelled before `dial_` closes the watched descriptor.
  FdWatch watch_;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_ROUTE_DIAL_H_
