#ifndef REDIAL_PROBE_SOCKET_PROBE_H_
#define REDIAL_PROBE_SOCKET_PROBE_H_

#include <memory>
#include <optional>
#include <string>

#include "diagnosis/observation.h"
#include "dial/reply.h"
#include "dial/route_dial.h"
#include "options/destination.h"
#include "runtime/loop.h"
#include "tls/tls_session.h"

namespace redial::internal {

// Talks to one address over a bare socket: TCP, the proxy's tunnel, then the protocol that the
// channel would use. If the peer rejects TLS, the probe then tries plaintext, and vice versa. Use
// only on the event-loop thread.
class SocketProbe {
 public:
  struct Order {
    bool try_large_frame = false;
    // True to try only TLS, whatever the channel would use. In a build without TLS, only plaintext
    // is tried.
    bool tls_only = false;
  };

  // Fills in `seen`. `tls` may be null. Unless done() is already true when the constructor returns,
  // `on_done` runs later, and may destroy the probe.
  SocketProbe(const Destination& to, const TlsClient* tls, Order order, AddressObservation* seen,
              Task on_done);

  bool done() const { return !dial_; }

 private:
  void Connect(bool tls);
  void OnConnecting();
  void Greet();
  void OnReadable();
  void OnPlaintextBytes(absl::string_view bytes, bool ended);
  void OnTlsBytes(absl::string_view bytes, bool ended);
  void Conclude(const Reply& reply);
  void Send(absl::string_view bytes);
  void Finish();

  const Destination& to_;
  const TlsClient* const tls_client_;
  const Order order_;
  AddressObservation& seen_;
  const Task on_done_;
  bool second_try_ = false;
  std::string received_;
  std::unique_ptr<TlsSession> tls_;
  std::optional<Http2Exchange> http2_;
  std::optional<RouteDial> dial_;
  FdWatch watch_;
};

}  // namespace redial::internal

#endif  // REDIAL_PROBE_SOCKET_PROBE_H_
