#ifndef REDIAL_OPTIONS_DESTINATION_H_
#define REDIAL_OPTIONS_DESTINATION_H_

#include <optional>
#include <string>

#include <absl/strings/string_view.h>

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

  // Whom redial's sockets connect to: the proxy, or else the server.
  const std::string& first_host() const { return route.proxy ? route.proxy->host : target.host; }
  int first_port() const { return route.proxy ? route.proxy->port : target.port; }

  // Makes text from gRPC fit to show: printable, and without the target's or the proxy's secrets.
  std::string Scrub(absl::string_view text) const;
};

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_DESTINATION_H_
