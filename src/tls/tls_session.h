#ifndef REDIAL_TLS_TLS_SESSION_H_
#define REDIAL_TLS_TLS_SESSION_H_

#include <memory>
#include <string>

#include <absl/strings/string_view.h>

#include "diagnosis/observation.h"
#include "tls/pem.h"

namespace redial::internal {

// The client side of a TLS handshake, as bytes in and bytes out. It goes on past a bad certificate
// in order to describe it, but shows the client's own only to a server that gRPC would accept.
class TlsSession {
 public:
  virtual ~TlsSession() = default;

  // Takes bytes from the peer, none at first, and gives the text inside them.
  virtual std::string Read(absl::string_view received) = 0;
  // Only after the handshake has finished.
  virtual void Write(absl::string_view text) = 0;
  virtual std::string TakeBytesToSend() = 0;
  // Whether the peer has closed the session, or the handshake has failed.
  virtual bool ended() const = 0;
};

// Parsed roots and a client certificate, for any number of sessions. Thread-safe.
class TlsClient {
 public:
  // Null in a build without OpenSSL. With no `pems` the roots are unknown, and with none in them
  // they are gRPC's default. Slow, so not for the loop.
  static std::shared_ptr<const TlsClient> Make(const Pems* pems);
  virtual ~TlsClient() = default;

  // The session writes what it learns to `facts`, and must not outlive this.
  virtual std::unique_ptr<TlsSession> Start(const std::string& server_name,
                                            Handshake* facts) const = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_TLS_TLS_SESSION_H_
