#ifndef REDIAL_DIAGNOSIS_PROBE_H_
#define REDIAL_DIAGNOSIS_PROBE_H_

#include <memory>
#include <optional>
#include <string>

#include "diagnosis/observation.h"
#include "diagnosis/tcp_dial.h"
#include "diagnosis/tls_session.h"
#include "runtime/loop.h"

namespace redial::internal {

// Talks to one address over a bare socket: TCP, the proxy's tunnel, then the protocol that the
// channel would use. If the peer rejects that, it tries the other of TLS and plaintext. Loop only.
class Probe {
 public:
  // Fills in `seen`. A knock stops after TCP. Unless done() when this returns, `on_done` runs
  // later, and may destroy the probe.
  Probe(const Plan& plan, bool knock, AddressObservation* seen, Task on_done);

  bool done() const { return !dial_; }

 private:
  void Connect(bool tls);
  void OnConnecting();
  void Greet();
  void OnReadable();
  void OnReply(const Reply& reply);
  void Send(absl::string_view bytes);
  void Await(uint32_t events, void (Probe::*step)());
  void Finish();

  const Plan& plan_;
  const bool knock_;
  AddressObservation& seen_;
  const Task on_done_;
  bool second_try_ = false;
  bool in_tunnel_handshake_ = false;
  std::string received_;
  std::unique_ptr<TlsSession> tls_;
  std::optional<TcpDial> dial_;
  FdWatch watch_;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_PROBE_H_
