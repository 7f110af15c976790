#ifndef REDIAL_ROUTE_PROXY_H_
#define REDIAL_ROUTE_PROXY_H_

#include <functional>
#include <optional>
#include <string>

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

namespace redial::internal {

struct Proxy {
  enum class Kind {
    kHttp,
    kSocks5,         // this machine looks the server's name up
    kSocks5WithDns,  // the proxy looks the server's name up
  };

  std::string variable;   // where the setting came from
  std::string exemption;  // the variable that would exempt a host; empty if none would
  std::string host;
  int port = 0;           // zero if the setting has no usable port
  std::string user_info;  // "user:password", a secret
  Kind kind = Kind::kHttp;
  std::string headers = {};  // for CONNECT: the argument grpc.http_connect_headers, a secret too
};

// Reads the option `proxy`. Fails with InvalidArgument, and never quotes the text.
absl::StatusOr<Proxy> ParseProxy(absl::string_view text);

// Returns the value of an environment variable or, for a name that begins "grpc.", of a channel
// argument.
using ReadVariable = std::function<std::optional<std::string>(const char* name)>;

struct ProxyRules {
  ReadVariable variables;
  int grpc_release = 0;  // 1051 for 1.51
};

// The proxy that gRPC would use for `host`. These are gRPC's rules, not curl's: only lower-case
// variables count, the first that is set decides, and "*" exempts nothing.
std::optional<Proxy> FindProxy(absl::string_view host, const ProxyRules& rules);

// If an environment variable was plainly meant to change the result of FindProxy() (`found`) but
// does not, returns a sentence that names the variable and says why. Otherwise returns "". Never
// quotes a proxy's value.
std::string FindProxyMistake(absl::string_view host, const std::optional<Proxy>& found,
                             const ProxyRules& rules);

// Whether gRPC may send some numeric addresses through a proxy of their own.
bool HasAddressProxy(const ProxyRules& rules);

}  // namespace redial::internal

#endif  // REDIAL_ROUTE_PROXY_H_
