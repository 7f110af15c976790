#ifndef REDIAL_OPTIONS_DESTINATION_H_
#define REDIAL_OPTIONS_DESTINATION_H_

#include <optional>
#include <string>

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include "options/reader.h"
#include "route/route.h"
#include "route/target.h"

namespace redial::internal {

enum class Security {
  kPlaintext,
  kTls,
  kOpaque,  // the user's own credentials: only gRPC can say what they accept
};

// What is dialled, and how: all that probes and diagnoses need to know. It holds no gRPC type.
struct Destination {
  Target target;
  Route route;
  Security security = Security::kPlaintext;
  std::string verified_name;  // the name that the server's certificate must hold
  bool has_client_certificate = false;
  std::optional<std::string> health_service;
  Reader reader;
  bool may_send_token = false;  // the channel's credentials may add a token to each call
  // True unless the channel is known to have root certificates of its own.
  bool may_use_default_roots = false;
  bool has_cipher_list = false;        // GRPC_SSL_CIPHER_SUITES is set
  bool reads_config_from_dns = false;  // gRPC looks up TXT or SRV records before it dials
  // What redial found wrong with the program's own credentials. gRPC may take them all the same.
  std::string credentials_fault;

  // The host that redial's sockets connect to: the proxy if there is one, and otherwise the server.
  const std::string& first_host() const { return route.proxy ? route.proxy->host : target.host; }
  int first_port() const { return route.proxy ? route.proxy->port : target.port; }

  // Makes text from gRPC fit to show: printable, and without the target's or the proxy's secrets.
  std::string Scrub(absl::string_view text) const;
  // Like Scrub(), for a status that a server may have written, and which may echo this client's
  // token. gRPC does not reveal the token, so anything that could be one is left out. The result
  // begins with the name of the code, unless that is kUnknown.
  std::string QuoteStatus(absl::StatusCode code, absl::string_view message) const;
};

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_DESTINATION_H_
