#include "route/proxy.h"

#include <algorithm>
#include <array>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "route/address.h"
#include "route/target.h"
#include "route/text.h"

namespace redial::internal {
namespace {

bool InBlock(absl::string_view host, absl::string_view block) {
  const std::pair<absl::string_view, absl::string_view> parts = absl::StrSplit(block, '/');
  const std::optional<Address> address = Address::FromIp(host, 0);
  const std::optional<Address> base = Address::FromIp(parts.first, 0);
  size_t bits = 0;
  return address && base && address->family() == base->family() &&
         absl::SimpleAtoi(parts.second, &bits) && SharePrefix(address->ip(), base->ip(), bits);
}

// Whether `list`, the value of no_proxy, exempts `host` from the proxy. This function accepts CIDR
// blocks and spaces around entries, although gRPC 1.51 accepts neither. Such entries still take
// effect under 1.51: if this function returns true, redial switches gRPC's proxy support off, so
// gRPC never reads the list.
bool IsExempt(absl::string_view host, const std::string& list) {
  for (absl::string_view entry : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    entry = absl::StripAsciiWhitespace(entry);
    if (absl::EndsWithIgnoreCase(host, entry) || InBlock(host, entry)) return true;
  }
  return false;
}

constexpr std::array kProxyVariables = {"grpc.http_proxy", "grpc_proxy", "https_proxy",
                                        "http_proxy"};
constexpr int kFirstReleaseWithAddressProxy = 1060;
constexpr int kFirstReleaseWithAtInPassword = 1073;

// Returns the name of the proxy variable that gRPC reads, or null if none is set.
const char* ChosenVariable(const ProxyRules& rules) {
  for (const char* name : kProxyVariables) {
    if (rules.variables(name)) return name;
  }
  return nullptr;
}

const char* ExemptionVariable(const ProxyRules& rules) {
  return rules.variables("no_grpc_proxy") ? "no_grpc_proxy" : "no_proxy";
}

// Returns the decoded authority ("user:password@host:port") of `value`, which must begin with
// "http://".
std::string Authority(absl::string_view value) {
  absl::ConsumePrefix(&value, "http://");
  return PercentDecode(value.substr(0, value.find_first_of("/?#")));
}

// Says why gRPC ignores `value` as a proxy, and how to fix it. Returns null if gRPC accepts it.
const char* Defect(absl::string_view value, const ProxyRules& rules) {
  if (value.empty()) return "is empty: unset it";
  if (!absl::StartsWith(value, "http://")) {
    if (!absl::ascii_isalnum(value[0])) return "begins with a stray character: remove that";
    if (!absl::StrContains(value, "://")) return "has no scheme: write http:// before it";
    return "does not begin with a lower-case http://, the only scheme that gRPC takes: change that";
  }
  const std::string authority = Authority(value);
  if (authority.empty()) return "has no host: write http://host:port";
  if (std::count(authority.begin(), authority.end(), '@') > 1 &&
      rules.grpc_release < kFirstReleaseWithAtInPassword) {
    return "has an @ or %40 in its user name or password: use others, or gRPC 1.73 or later";
  }
  return nullptr;
}

// The first of `names` that has a value, or null.
const char* FirstWithValue(std::initializer_list<const char*> names, const ProxyRules& rules) {
  for (const char* name : names) {
    if (!rules.variables(name).value_or("").empty()) return name;
  }
  return nullptr;
}

std::string ExplainUnusedProxy(const ProxyRules& rules) {
  const char* meant = FirstWithValue({"grpc_proxy", "https_proxy", "http_proxy"}, rules);
  const char* chosen = ChosenVariable(rules);
  if (meant != nullptr) {
    const char* defect = Defect(*rules.variables(chosen), rules);
    if (defect == nullptr) return "";
    return absl::StrCat("gRPC ignores ", meant, " and dials directly, because ",
                        absl::string_view(meant) == chosen ? "it" : chosen, " ", defect, ".");
  }
  meant = FirstWithValue(
      {"GRPC_PROXY", "HTTPS_PROXY", "HTTP_PROXY", "Https_Proxy", "Http_Proxy", "all_proxy",
       "ALL_PROXY", "grpc_https_proxy", "grpc_http_proxy", "GRPC_HTTPS_PROXY", "GRPC_HTTP_PROXY"},
      rules);
  if (meant == nullptr || chosen != nullptr) return "";
  return absl::StrCat("gRPC does not read ", meant,
                      ": if the server is behind that proxy, set https_proxy, in lower case.");
}

// Whether the user probably meant `list`, the value of no_proxy, to exempt `host` from the proxy.
// Unlike IsExempt(), this also accepts forms that other programs understand and gRPC does not:
// wildcards, ports, schemes, quotes, and separators other than commas.
bool IsMeantToExempt(absl::string_view host, const std::string& list) {
  for (absl::string_view entry :
       absl::StrSplit(list, absl::ByAnyChar(",; \t\r\n\"'"), absl::SkipEmpty())) {
    if (entry == "*") return true;
    if (const size_t scheme = entry.find("://"); scheme != absl::string_view::npos) {
      entry = absl::StripSuffix(entry.substr(scheme + 3), "/");
    }
    entry = absl::StripPrefix(SplitHostPort(entry).host, "*");
    if (absl::ConsumeSuffix(&entry, "*") ? absl::StartsWith(host, entry)
                                         : IsExempt(host, std::string(entry))) {
      return true;
    }
  }
  return false;
}

std::string ExplainUnusedExemption(absl::string_view host, const ProxyRules& rules) {
  const absl::string_view read = ExemptionVariable(rules);
  for (const char* name : {"no_grpc_proxy", "no_proxy", "NO_GRPC_PROXY", "NO_PROXY"}) {
    if (!IsMeantToExempt(host, rules.variables(name).value_or(""))) continue;
    if (read != name)
      return absl::StrCat("gRPC reads ", read, ", not ", name, ": list ", host, " there.");
    return absl::StrCat("gRPC takes no wildcard, port, scheme or quote in ", name,
                        ", and only commas between its entries: list ", host, " plainly.");
  }
  return "";
}

}  // namespace

absl::StatusOr<Proxy> ParseProxy(absl::string_view text) {
  constexpr int kSocksPort = 1080;
  constexpr size_t kLongestSocksField = 255;
  const auto bad = [](const char* why) {
    return absl::InvalidArgumentError(absl::StrCat("proxy ", why));
  };
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(absl::StripAsciiWhitespace(text), absl::MaxSplits("://", 1));
  const std::string scheme = absl::AsciiStrToLower(parts.first);
  if (scheme != "http" && scheme != "socks5" && scheme != "socks5h")
    return bad("must begin with http://, socks5:// or socks5h://");
  Proxy proxy;
  proxy.variable = "proxy (REDIAL_PROXY, --proxy)";
  if (scheme == "socks5") proxy.kind = Proxy::Kind::kSocks5;
  if (scheme == "socks5h") proxy.kind = Proxy::Kind::kSocks5WithDns;
  const bool is_socks = proxy.kind != Proxy::Kind::kHttp;

  absl::string_view server = absl::StripSuffix(parts.second, "/");
  if (const size_t at = server.rfind('@'); at != absl::string_view::npos) {
    proxy.user_info = PercentDecode(server.substr(0, at));
    server.remove_prefix(at + 1);
  }
  const std::pair<absl::string_view, absl::string_view> login =
      absl::StrSplit(proxy.user_info, absl::MaxSplits(':', 1));
  if (is_socks && std::max(login.first.size(), login.second.size()) > kLongestSocksField)
    return bad("has a user name or password of over 255 bytes, which SOCKS cannot carry");
  const bool takes_usual_port = is_socks && !SplitHostPort(server).port;
  const absl::StatusOr<Target> parsed =
      ParseTarget(takes_usual_port ? absl::StrCat(server, ":", kSocksPort) : std::string(server));
  if (!parsed.ok() || parsed->kind != Target::Kind::kHost || absl::StrContains(server, '/'))
    return bad("must end with the proxy's host:port");
  proxy.host = parsed->host;
  proxy.port = parsed->port;
  return proxy;
}

std::string FindProxyMistake(absl::string_view host, const std::optional<Proxy>& found,
                             const ProxyRules& rules) {
  if (found) return ExplainUnusedExemption(host, rules);
  for (const char* name : {ExemptionVariable(rules), "NO_PROXY"}) {
    if (IsMeantToExempt(host, rules.variables(name).value_or(""))) return "";
  }
  return ExplainUnusedProxy(rules);
}

bool HasAddressProxy(const ProxyRules& rules) {
  return rules.grpc_release >= kFirstReleaseWithAddressProxy &&
         FirstWithValue({"grpc.address_http_proxy", "GRPC_ADDRESS_HTTP_PROXY"}, rules) != nullptr;
}

std::optional<Proxy> FindProxy(absl::string_view host, const ProxyRules& rules) {
  const char* variable = ChosenVariable(rules);
  if (variable == nullptr) return std::nullopt;
  const std::string uri = *rules.variables(variable);
  const char* exemption = ExemptionVariable(rules);
  if (Defect(uri, rules) != nullptr || IsExempt(host, rules.variables(exemption).value_or(""))) {
    return std::nullopt;
  }
  Proxy proxy;
  proxy.variable = variable;
  proxy.exemption = exemption;
  const std::string authority = Authority(uri);
  const size_t at = authority.rfind('@');
  const bool has_user = at != std::string::npos;
  if (has_user) proxy.user_info = authority.substr(0, at);
  const HostPort server = SplitHostPort(absl::string_view(authority).substr(has_user ? at + 1 : 0));
  const absl::string_view port = server.port.value_or("443");
  // An unescaped '/', '?' or '#' in a password ends the authority early. What then looks like the
  // host and port is the user name and part of the password, and must not be shown.
  const bool cut_short =
      std::count(uri.begin(), uri.end(), '@') > std::count(authority.begin(), authority.end(), '@');
  const bool stray = !std::all_of(port.begin(), port.end(), absl::ascii_isdigit);
  if (cut_short || stray || !absl::SimpleAtoi(port, &proxy.port) || proxy.port < 1 ||
      proxy.port > 65535) {
    proxy.port = 0;
  } else {
    proxy.host = std::string(server.host);
  }
  return proxy;
}

}  // namespace redial::internal
