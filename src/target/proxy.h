#ifndef REDIAL_TARGET_PROXY_H_
#define REDIAL_TARGET_PROXY_H_

#include <functional>
#include <optional>
#include <string>

#include <absl/strings/string_view.h>

namespace redial::internal {

struct Proxy {
  std::string variable;   // where the setting came from
  std::string exemption;  // the variable that would exempt a host
  std::string host;
  int port = 0;           // zero if the setting has no usable port
  std::string user_info;  // "user:password", a secret
};

// Gives the value of an environment variable or of the channel argument "grpc.http_proxy".
using Settings = std::function<std::optional<std::string>(const char* name)>;

// The proxy that gRPC would use for `host`. These are gRPC's rules, not curl's: only lower-case
// variables count, the first that is set decides, and "*" exempts nothing.
std::optional<Proxy> FindProxy(absl::string_view host, const Settings& settings);

}  // namespace redial::internal

#endif  // REDIAL_TARGET_PROXY_H_
