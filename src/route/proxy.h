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

  // The name of the environment variable, channel argument or option that set this proxy.
  std::string variable;
  // The name of the variable, such as no_proxy, in which a host can be listed to bypass this proxy.
  // Empty if no variable can do that.
  std::string exemption;
  std::string host;
  int port = 0;           // zero if the setting has no usable port
  std::string user_info;  // "user:password", a secret
  Kind kind = Kind::kHttp;
  // Extra headers for the HTTP CONNECT request, from the channel argument
  // grpc.http_connect_headers. Like `user_info`, they are secret.
  std::string headers = {};
};

// Parses the value of the option `proxy`. Fails with InvalidArgument. The error never quotes
// `text`, which may hold a password.
absl::StatusOr<Proxy> ParseProxy(absl::string_view text);

// Returns the value of an environment variable or, for a name that begins "grpc.", of a channel
// argument.
using ReadVariable = std::function<std::optional<std::string>(const char* name)>;

struct ProxyRules {
  ReadVariable variables;
  int grpc_release = 0;  // gRPC's version, encoded so that 1.51 is 1051
};

// Returns the proxy that gRPC would use for `host`. gRPC's rules differ from curl's. Only
// lower-case variables count, and the first of grpc_proxy, https_proxy and http_proxy that is set
// decides. no_proxy="*" does not turn the proxy off.
std::optional<Proxy> FindProxy(absl::string_view host, const ProxyRules& rules);

// Looks for a proxy environment variable that was plainly meant to take effect but does not.
// `found` is the result of FindProxy(). Returns a sentence that names the variable and says why it
// has no effect, or "" if there is no such variable. Never quotes a proxy's value.
std::string FindProxyMistake(absl::string_view host, const std::optional<Proxy>& found,
                             const ProxyRules& rules);

// Whether gRPC may use a separate proxy for some IP addresses, because GRPC_ADDRESS_HTTP_PROXY or
// the channel argument grpc.address_http_proxy is set.
bool HasAddressProxy(const ProxyRules& rules);

}  // namespace redial::internal

#endif  // REDIAL_ROUTE_PROXY_H_
