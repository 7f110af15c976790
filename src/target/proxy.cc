#include "target/proxy.h"

#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "target/address.h"
#include "target/text.h"

namespace redial::internal {
namespace {

bool InBlock(absl::string_view host, absl::string_view block) {
  const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(block, '/');
  const std::optional<Address> address = Address::FromIp(host, 0);
  const std::optional<Address> base = Address::FromIp(parts.first, 0);
  size_t bits = 0;
  if (!address || !base || address->family() != base->family() ||
      !absl::SimpleAtoi(parts.second, &bits)) {
    return false;
  }
  for (size_t bit = 0; bit < bits && bit < 8 * base->ip().size(); ++bit) {
    if (((address->ip()[bit / 8] ^ base->ip()[bit / 8]) & (0x80 >> bit % 8)) != 0) return false;
  }
  return true;
}

// Blocks and spaces around entries are newer than gRPC 1.51. They work there too, because the
// route switches gRPC's proxy off whenever this finds an exemption.
bool IsExempt(absl::string_view host, const std::string& list) {
  for (absl::string_view entry : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    entry = absl::StripAsciiWhitespace(entry);
    if (absl::EndsWithIgnoreCase(host, entry) || InBlock(host, entry)) return true;
  }
  return false;
}

}  // namespace

std::optional<Proxy> FindProxy(absl::string_view host, const Settings& settings) {
  Proxy proxy;
  std::optional<std::string> value;
  for (const char* name : {"grpc.http_proxy", "grpc_proxy", "https_proxy", "http_proxy"}) {
    proxy.variable = name;
    value = settings(name);
    if (value) break;
  }
  if (!value) return std::nullopt;
  absl::string_view uri = *value;
  if (!absl::ConsumePrefix(&uri, "http://")) return std::nullopt;
  const std::string authority = PercentDecode(uri.substr(0, uri.find_first_of("/?#")));
  const std::vector<absl::string_view> parts = absl::StrSplit(authority, '@');
  if (authority.empty() || parts.size() > 2) return std::nullopt;

  proxy.exemption = settings("no_grpc_proxy") ? "no_grpc_proxy" : "no_proxy";
  if (IsExempt(host, settings(proxy.exemption.c_str()).value_or(""))) return std::nullopt;

  if (parts.size() == 2) proxy.user_info = std::string(parts[0]);
  const HostPort server = SplitHostPort(parts.back());
  const absl::string_view port = server.port.value_or("443");
  // An unescaped '/', '?' or '#' in a password ends the authority early. What then looks like the
  // host and port is the user name and part of the password, and must not be shown.
  const bool cut_short = parts.size() == 1 && absl::StrContains(uri, '@');
  if (cut_short || !absl::SimpleAtoi(port, &proxy.port) || proxy.port < 1 || proxy.port > 65535) {
    proxy.port = 0;
  } else {
    proxy.host = std::string(server.host);
  }
  return proxy;
}

}  // namespace redial::internal
