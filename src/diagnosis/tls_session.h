#ifndef REDIAL_DIAGNOSIS_TLS_SESSION_H_
#define REDIAL_DIAGNOSIS_TLS_SESSION_H_

#include <memory>
#include <string>

#include <absl/strings/string_view.h>

#include "diagnosis/observation.h"

namespace redial::internal {

struct Plan;

// The client side of a TLS handshake, as bytes in and bytes out. It accepts any certificate in
// order to describe it, so it sends nothing but the HTTP/2 opening.
class TlsSession {
 public:
  // Writes what it learns to `facts`. Null in a build without OpenSSL.
  static std::unique_ptr<TlsSession> Start(const Plan& plan, Handshake* facts);
  virtual ~TlsSession() = default;

  // Takes bytes from the peer, none at first, and gives the bytes to send.
  virtual std::string Feed(absl::string_view received, bool ended) = 0;
  virtual bool done() const = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_TLS_SESSION_H_
