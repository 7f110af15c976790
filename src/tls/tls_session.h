#ifndef REDIAL_TLS_TLS_SESSION_H_
#define REDIAL_TLS_TLS_SESSION_H_

#include <memory>
#include <string>

#include <absl/strings/string_view.h>

#include "diagnosis/observation.h"
#include "tls/pem.h"

namespace redial::internal {

// The client side of a TLS handshake, as bytes in and bytes out. It continues past a bad server
// certificate in order to describe it, but sends the client's certificate only to a server that
// gRPC would accept.
class TlsSession {
 public:
  virtual ~TlsSession() = default;

  // Takes bytes from the peer, and returns the decrypted application data in them. Call it first
  // with no bytes, to start the handshake.
  virtual std::string Read(absl::string_view received) = 0;
  // Encrypts `text` for sending. Call only after the handshake has finished.
  virtual void Write(absl::string_view text) = 0;
  virtual std::string TakeBytesToSend() = 0;
  // Whether the peer has closed the session, or the handshake has failed.
  virtual bool ended() const = 0;
};

// Parsed roots and a client certificate, for any number of sessions. Thread-safe.
class TlsClient {
 public:
  // Returns null in a build without OpenSSL. Slow, so do not call this on the event loop.
  //
  // If `pems->roots` is empty, gRPC's default roots are used. Pass null if the roots that gRPC
  // trusts are unknown. Sessions then trust no issuer, but still describe the server's certificate.
  static std::shared_ptr<const TlsClient> Make(const Pems* pems);
  virtual ~TlsClient() = default;

  // Starts a session, which writes what it learns to `facts`. This TlsClient must outlive the
  // session.
  virtual std::unique_ptr<TlsSession> Start(const std::string& server_name,
                                            Handshake* facts) const = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_TLS_TLS_SESSION_H_
