#ifndef REDIAL_OPTIONS_DESTINATION_H_
#define REDIAL_OPTIONS_DESTINATION_H_

#include <optional>
#include <string>

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include "options/vocabulary.h"
#include "route/route.h"
#include "route/target.h"

namespace redial::internal {

enum class Security {
  kPlaintext,
  kTls,
  // The user supplied a gRPC credentials object, which redial cannot look inside. So only gRPC can
  // tell which servers and certificates those credentials accept.
  kOpaque,
};

// Describes the server to connect to, and how to reach it. This is all that the code which examines
// and explains failures needs to know. It holds no gRPC type.
struct Destination {
  Target target;
  Route route;
  Security security = Security::kPlaintext;
  std::string verified_name;  // the name that the server's certificate must hold
  bool has_client_certificate = false;
  std::optional<std::string> health_service;
  Vocabulary vocabulary;
  // True if the channel's credentials may add an authentication token to each call.
  bool may_send_token = false;
  // True unless the channel is known to have root certificates of its own.
  bool may_use_default_roots = false;
  bool has_cipher_list = false;  // GRPC_SSL_CIPHER_SUITES is set
  // True if gRPC looks up DNS TXT or SRV records for this channel before it connects.
  bool reads_config_from_dns = false;
  // Describes a fault that redial found in the credentials that the program supplied, if any. gRPC
  // may accept those credentials despite the fault.
  std::string credentials_fault;

  // The host that redial's sockets connect to: the proxy if there is one, and otherwise the server.
  const std::string& first_host() const { return route.proxy ? route.proxy->host : target.host; }
  int first_port() const { return route.proxy ? route.proxy->port : target.port; }

  // Makes text from gRPC fit to show: printable, and without the target's or the proxy's secrets.
  std::string Scrub(absl::string_view text) const;
  // Like Scrub(), for a call's status. A server may have echoed this client's authentication token
  // in `message`. gRPC does not tell redial the token, so any text that could be a token is left
  // out. The result begins with the name of `code`, unless `code` is kUnknown.
  std::string QuoteStatus(absl::StatusCode code, absl::string_view message) const;
};

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_DESTINATION_H_
