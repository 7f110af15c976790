#include "route/target.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <array>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "route/text.h"

namespace redial::internal {
namespace {

using absl::InvalidArgumentError;
using absl::string_view;
constexpr int kTlsPort = 443;
constexpr size_t kNowhere = string_view::npos;

// Strips whitespace from both ends, including what pasted text often brings: no-break spaces,
// zero-width spaces and byte order marks.
string_view Trim(string_view text) {
  for (size_t size = kNowhere; size != text.size();) {
    size = text.size();
    text = absl::StripAsciiWhitespace(text);
    for (const char* blank : {"\xC2\xA0", "\xE2\x80\x8B", "\xEF\xBB\xBF"}) {
      text = absl::StripSuffix(absl::StripPrefix(text, blank), blank);
    }
  }
  return text;
}

bool IsDigits(string_view text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), absl::ascii_isdigit);
}

bool IsMadeOf(string_view text, string_view punctuation) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [&](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains(punctuation, c);
  });
}

// The length of a leading "scheme://", or zero.
size_t SchemeLength(string_view text) {
  const size_t end = text.find("://");
  return end != kNowhere && IsMadeOf(text.substr(0, end), "+-.") ? end + 3 : 0;
}

// Hides a user name, a password and a query, and adds them to `secrets`.
std::string Redact(string_view text, std::vector<std::string>& secrets) {
  std::string shown(text.substr(0, SchemeLength(text)));
  text.remove_prefix(shown.size());
  const size_t at = text.rfind('@');
  const size_t query = text.find_first_of("?#");
  const auto hide = [&](string_view secret) {
    for (const string_view part : absl::StrSplit(secret, absl::ByAnyChar(":&=@?#"))) {
      secrets.insert(secrets.end(), {std::string(part), PercentDecode(part)});
    }
    shown += "***";
  };
  // A '?' or '#' before the '@' is ambiguous. The '?' may be part of a password
  // ("user:pa?ss@host"), or the '@' may be part of a query ("host?token=a@b"). So hide everything
  // after the scheme.
  if (at != kNowhere && query < at) {
    hide(text);
    return shown;
  }
  if (at != kNowhere) hide(text.substr(0, at));
  const size_t start = at == kNowhere ? 0 : at;
  absl::StrAppend(&shown, text.substr(start, query == kNowhere ? query : query + 1 - start));
  if (query != kNowhere) hide(text.substr(query + 1));
  return shown;
}

absl::Status CheckName(string_view name) {
  name = absl::StripSuffix(name, ".");
  if (name.empty()) return InvalidArgumentError("the host is missing");
  if (name.size() > 253) return InvalidArgumentError("the host is over 253 bytes long");
  // The characters that follow '_' in this list are not valid in DNS, but a name in a hosts file
  // can have them.
  if (!IsMadeOf(name, ".-_~+!$&=*")) {
    return InvalidArgumentError("a host holds only ASCII letters, digits, '.', '-' and '_'");
  }
  const std::vector<string_view> labels = absl::StrSplit(name, '.');
  // A single number can be a host's name, as a container's often is. Several numbers with dots
  // between them are a mistyped IPv4 address.
  if (labels.size() > 1 && std::all_of(labels.begin(), labels.end(), IsDigits))
    return InvalidArgumentError("the host is not a valid IPv4 address");
  for (const string_view label : labels) {
    if (label.empty() || label.size() > 63) {
      return InvalidArgumentError("each part of a host name is 1 to 63 bytes long");
    }
  }
  return absl::OkStatus();
}

// Returns the port, or zero if `text` is neither a port number nor a service name that gRPC
// accepts.
int ParsePort(string_view text, Syntax syntax) {
  if (int port = 0; IsDigits(text))
    return absl::SimpleAtoi(text, &port) && port <= 65535 ? port : 0;
  if (absl::EqualsIgnoreCase(text, "http")) return 80;
  if (absl::EqualsIgnoreCase(text, "https")) return kTlsPort;
  if (syntax != Syntax::kGrpc) return 0;
  servent service{};
  servent* found = nullptr;
  std::array<char, 1024> buffer;
  getservbyname_r(std::string(text).c_str(), "tcp", &service, buffer.data(), buffer.size(), &found);
  return found != nullptr ? ntohs(found->s_port) : 0;
}

std::optional<Address> ParseAddress(string_view host, int port, Syntax syntax) {
  if (std::optional<Address> address = Address::FromIp(host, port)) return address;
  // The C library also takes "127.1" and "2130706433".
  sockaddr_in v4{};
  v4.sin_family = AF_INET;
  if (syntax != Syntax::kGrpc || !IsMadeOf(host, ".") ||
      inet_aton(std::string(host).c_str(), &v4.sin_addr) == 0)
    return std::nullopt;
  // inet_aton() reads a plain number below 2^24 as an address of the form 0.x.x.x: "12345" becomes
  // 0.0.48.57. No host has such an address, so treat the number as a host name. The exception is
  // "0", which is the wildcard address.
  const uint32_t number = ntohl(v4.sin_addr.s_addr);
  if (IsDigits(host) && number != 0 && number >> 24 == 0) return std::nullopt;
  return Address(reinterpret_cast<const sockaddr*>(&v4), sizeof(v4)).WithPort(port);
}

// Whether `host` is a plausible IPv6 address with no port. Text such as "::1:80" parses as an IPv6
// address, but the user must have meant "[::1]:80", because no machine has the address ::1:80. So
// an address whose first 12 bytes are zero is rejected, unless it is "::1" or "::".
bool IsBareIpv6(string_view host) {
  const std::optional<Address> address = Address::FromIp(host, 0);
  return address && (address->is_loopback() || address->is_wildcard() ||
                     address->ip().find_first_not_of('\0') < 12);
}

// Returns `text` without the trailing parts that gRPC ignores: a "?query" or "#fragment", and a
// "/path" that follows a numeric port. For example, "host:80/api?x=1" becomes "host:80".
string_view WithoutIgnoredEnd(string_view text) {
  text = text.substr(0, text.find_first_of("?#"));
  const string_view before_path = text.substr(0, text.find('/'));
  return IsDigits(SplitHostPort(before_path).port.value_or("")) ? before_path : text;
}

absl::StatusOr<Target> ParseHost(string_view text, Syntax syntax = Syntax::kStrict) {
  if (absl::StrContains(text, '@')) {
    return InvalidArgumentError("gRPC takes no user name or password in a target");
  }
  text = absl::StripSuffix(syntax == Syntax::kGrpc ? WithoutIgnoredEnd(text) : text, "/");
  if (text.find_first_of("/?#") != kNowhere) {
    return InvalidArgumentError("a target has no path or query");
  }
  // A "%" can begin the zone of an IPv6 address, as in "[fe80::1%eth0]:80". It can also begin a URI
  // escape, as in "[fe80::1%25eth0]:80". Read it as a zone if the text has no "%25" and the host
  // parses as an IP address. Otherwise decode the escapes.
  const bool has_zone = absl::StrContains(text, '%') && !absl::StrContains(text, "%25") &&
                        Address::FromIp(SplitHostPort(text).host, 0);
  const std::string decoded = has_zone ? std::string(text) : PercentDecode(text);
  auto [host, port] = SplitHostPort(decoded);
  const bool bracketed = absl::StartsWith(decoded, "[");
  if (!bracketed && absl::StrContains(host, ':') &&
      !(syntax == Syntax::kGrpc && IsBareIpv6(host))) {
    return InvalidArgumentError(absl::StrContains(host, "::") ||
                                        std::count(host.begin(), host.end(), ':') > 6
                                    ? "an IPv6 address needs brackets, then a port"
                                    : "the form is host:port, with one colon");
  }
  if (syntax == Syntax::kGrpc && port && port->empty()) port.reset();
  if (port ? port->empty() : syntax == Syntax::kStrict)
    return InvalidArgumentError("the port is missing");
  Target target;
  target.port = port ? ParsePort(*port, syntax) : kTlsPort;
  target.port_typed = port.has_value();
  if (target.port == 0) return InvalidArgumentError("the port must be a number from 1 to 65535");
  // A number by itself is a port that lacks its host.
  if (!port && IsDigits(host)) return InvalidArgumentError("the host is missing");
  if (const std::optional<Address> address = ParseAddress(host, target.port, syntax)) {
    target.host = address->Host();
    target.addresses = {*address};
  } else if (bracketed) {
    return InvalidArgumentError("the brackets hold no valid IPv6 address");
  } else if (absl::Status status = CheckName(host); !status.ok()) {
    return status;
  } else {
    target.host = absl::AsciiStrToLower(host);
  }
  target.text = JoinHostPort(target.host, target.port);
  return target;
}

absl::StatusOr<Target> ParseList(string_view scheme, string_view list, Syntax syntax) {
  Target target;
  target.kind = Target::Kind::kList;
  std::vector<std::string> spellings;
  list.remove_prefix(std::min(list.find_first_not_of('/'), list.size()));
  for (string_view item : absl::StrSplit(list, ',', absl::SkipWhitespace())) {
    if (spellings.size() == kMostAddresses) {
      return InvalidArgumentError(
          absl::StrCat("a list holds at most ", kMostAddresses, " addresses"));
    }
    const absl::StatusOr<Target> one = ParseHost(Trim(item), syntax);
    if (!one.ok()) return one.status();
    if (one->addresses.empty() || (scheme == "ipv4" && one->addresses[0].family() != AF_INET)) {
      return InvalidArgumentError(absl::StrCat(scheme, ": takes only addresses of that family"));
    }
    target.addresses.push_back(one->addresses[0]);
    spellings.push_back(one->text);
  }
  if (spellings.empty()) return InvalidArgumentError("the list of addresses is empty");
  target.host = target.addresses[0].Host();
  target.port = target.addresses[0].port();
  target.text = Printable(absl::StrCat(scheme, ":", absl::StrJoin(spellings, ",")));
  return target;
}

absl::StatusOr<Target> ParseUnix(string_view text, bool abstract, Syntax syntax) {
  if (absl::ConsumePrefix(&text, "//") && !absl::StartsWith(text, "/")) {
    return InvalidArgumentError("a socket is unix:relative/path or unix:/absolute/path");
  }
  if (syntax == Syntax::kGrpc) text = text.substr(0, text.find_first_of("?#"));
  std::string path = PercentDecode(text);
  if (path.empty()) return InvalidArgumentError("the socket's path is missing");
  if (!abstract && absl::StrContains(path, '\0')) return InvalidArgumentError("a path has no NUL");
  if (abstract) path.insert(0, 1, '\0');
  const std::optional<Address> address = Address::FromPath(path);
  if (!address) return InvalidArgumentError("a socket's path is at most 107 bytes long");
  Target target;
  target.kind = Target::Kind::kUnix;
  target.host = "localhost";
  target.addresses = {*address};
  target.text = address->ToString();
  return target;
}

absl::StatusOr<Target> PassThrough(string_view scheme, string_view rest, Syntax syntax) {
  if (rest.find_first_not_of('/') == kNowhere) {
    return InvalidArgumentError("nothing follows the scheme");
  }
  Target target;
  // A dns target reaches this function only if it names a DNS server: dns://server/host:port.
  if (scheme == "dns") {
    const size_t slash = rest.find('/', 2);
    if (slash == kNowhere || slash + 1 == rest.size()) {
      return InvalidArgumentError("dns: takes three slashes before the host");
    }
    absl::StatusOr<Target> host = ParseHost(rest.substr(slash + 1), syntax);
    if (!host.ok()) return host;
    target = *host;
    const string_view server = rest.substr(2, slash - 2);
    target.name_server = Printable(server.substr(server.rfind('@') + 1));
  }
  target.kind = Target::Kind::kOther;
  target.uri = absl::StrCat(scheme, ":", rest);
  target.text = Printable(Redact(target.uri, target.secrets));
  return target;
}

absl::StatusOr<Target> Parse(string_view text, Syntax syntax) {
  if (text.empty()) return InvalidArgumentError("it is empty; the form is host:port");
  if (std::any_of(text.begin(), text.end(), absl::ascii_iscntrl)) {
    return InvalidArgumentError("it holds a control character");
  }
  const size_t colon = text.find(':');
  if (colon == kNowhere) return ParseHost(text, syntax);
  const std::string scheme = absl::AsciiStrToLower(text.substr(0, colon));
  string_view rest = text.substr(colon + 1);
  if (scheme == "unix" || scheme == "unix-abstract")
    return ParseUnix(rest, scheme != "unix", syntax);
  // Only digits follow the colon, so this is host:port, even if the host is spelled like a scheme,
  // as in "dns:50051".
  if (IsDigits(absl::StripSuffix(rest, "/"))) return ParseHost(text, syntax);
  if (scheme == "ipv4" || scheme == "ipv6") return ParseList(scheme, rest, syntax);
  if (scheme == "vsock" || scheme == "xds") return PassThrough(scheme, rest, syntax);
  if (scheme == "dns" && (absl::ConsumePrefix(&rest, "///") || !absl::StartsWith(rest, "//"))) {
    return ParseHost(absl::StripPrefix(rest, "/"), syntax);
  }
  if (SchemeLength(text) == 0) return ParseHost(text, syntax);
  const bool tls = scheme == "https" || scheme == "grpcs";
  if (!tls && scheme != "http" && scheme != "grpc" && scheme != "tcp") {
    return PassThrough(scheme, rest, syntax);
  }
  absl::StatusOr<Target> target =
      ParseHost(rest.substr(2), tls ? std::max(syntax, Syntax::kTls) : syntax);
  if (target.ok()) target->tls = tls;
  return target;
}

// What the user may have meant by `text`, which has been through Redact. Empty if nothing fits.
std::string Guess(string_view text) {
  if (absl::StartsWith(text, "/") || absl::StartsWith(text, "./")) {
    return absl::StrCat("unix:", text);
  }
  while (absl::ConsumePrefix(&text, "\"") || absl::ConsumePrefix(&text, "'")) {
  }
  std::string scheme = absl::AsciiStrToLower(text.substr(0, SchemeLength(text)));
  text.remove_prefix(scheme.size());
  if (scheme == "unix://") return absl::StrCat("unix:/", text);
  if (scheme == "dns://") {
    scheme += '/';
    absl::ConsumePrefix(&text, "/");
  }
  absl::ConsumePrefix(&text, "***@");
  const std::string rest = absl::StrReplaceAll(text.substr(0, text.find_first_of("/?#\"'")),
                                               {{" : ", ":"}, {" :", ":"}, {": ", ":"}});
  const size_t last = rest.find_last_of(": ");
  std::vector<std::string> guesses = {rest};
  if (last != kNowhere) {
    const std::string host = rest.substr(0, last);
    const std::string port = rest.substr(last + 1);
    guesses.push_back(absl::StrCat(host.empty() ? "localhost" : host, ":", port));
    guesses.push_back(absl::StrCat("[", host, "]:", port));
  }
  if (IsDigits(rest)) guesses.push_back("localhost:" + rest);
  for (const std::string& guess : guesses) {
    if (ParseHost(guess).ok()) return scheme + guess;
  }
  const string_view host = SplitHostPort(rest).host;
  for (const char* word : {"unix", "unix-abstract", "ipv4", "ipv6", "dns", "xds", "vsock", "http",
                           "https", "grpc", "grpcs", "tcp"}) {
    // The supposed host is really the name of a scheme, so there is no correction to suggest.
    if (absl::EqualsIgnoreCase(host, word)) return "";
  }
  if (!ParseHost(JoinHostPort(host, 1)).ok()) return "";
  return absl::StrCat(scheme, absl::StripSuffix(JoinHostPort(host, 1), "1"),
                      scheme == "https://" ? "443" : "PORT");
}

// Returns Guess(text) if that is a valid target, and otherwise "".
std::string Correct(string_view text) {
  std::string guess = Guess(text);
  return Parse(absl::StrReplaceAll(guess, {{":PORT", ":1"}}), Syntax::kStrict).ok() ? guess : "";
}

// If `text` looks as if it was put together wrongly from variables, describes the mistake.
// Otherwise returns null.
const char* FindSlipWithVariables(string_view text) {
  if (absl::StrContains(text, ":tcp://"))
    return "Kubernetes sets NAME_PORT to a URL for each service, so use NAME_SERVICE_PORT";
  if (absl::StrContains(text, "%s") || absl::StrContains(text, "%d") ||
      text.find_first_of("${}<>") != kNowhere)
    return "it holds a placeholder that was not filled in";
  for (const string_view part : absl::StrSplit(text, ':')) {
    if (IsTextOfUnsetValue(part)) return "a variable from which it was made may be unset";
  }
  return nullptr;
}

}  // namespace

bool IsTextOfUnsetValue(string_view text) {
  return absl::EqualsIgnoreCase(text, "none") || absl::EqualsIgnoreCase(text, "null") ||
         absl::EqualsIgnoreCase(text, "undefined");
}

absl::StatusOr<Target> ParseTarget(string_view text, Syntax syntax) {
  if (text.size() > kLongestTarget) {
    return InvalidArgumentError(
        absl::StrCat("target is ", text.size(), " bytes long: the limit is ", kLongestTarget,
                     " bytes, and ", kMostAddresses, " addresses in a list"));
  }
  text = Trim(text);
  absl::StatusOr<Target> target = Parse(text, syntax);
  if (target.ok()) return target;
  std::vector<std::string> secrets;
  const std::string shown = Redact(text, secrets);
  std::string error =
      absl::StrCat("target \"", Printable(shown), "\": ", target.status().message());
  if (const char* const slip = FindSlipWithVariables(shown)) {
    absl::StrAppend(&error, "; ", slip);
  } else if (const std::string corrected = Correct(shown);
             !corrected.empty() && corrected != shown) {
    absl::StrAppend(&error, "; write ", Printable(corrected));
  }
  return InvalidArgumentError(error);
}

}  // namespace redial::internal
