// Rules for a proxy's answer to the request for a tunnel.
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "diagnosis/finding.h"
#include "route/text.h"

namespace redial::internal {
namespace {

using absl::StrCat;
using Kind = Reply::Kind;

std::string TheProxy(const Destination& to) {
  const Proxy& proxy = *to.route.proxy;
  return StrCat("The proxy",
                proxy.port == 0 ? "" : " at " + Printable(JoinHostPort(proxy.host, proxy.port)),
                ", set by ", proxy.variable, ",");
}

std::string OrGoDirect(const Destination& to) {
  if (to.route.proxy->exemption.empty()) return ".";
  return StrCat(", or go direct by adding ", to.target.host, " to ", to.route.proxy->exemption,
                ".");
}

Finding ServerIsAtFault(const Evidence& e, Cause cause, const std::string& what, const char* fix) {
  return {cause, "proxy", "the proxy " + what, StrCat(TheProxy(e.to), " ", what, "."),
          fix + OrGoDirect(e.to)};
}

MaybeFinding WantsAnotherScheme(const Evidence& e) {
  const Tunnel& tunnel = e.seen.tunnel;
  if (tunnel.status != 407 || tunnel.schemes.empty() || absl::StrContains(tunnel.schemes, "Basic"))
    return std::nullopt;
  return ProxyFailed(
      e.to,
      StrCat("wants ", tunnel.schemes, " authentication (HTTP 407), and gRPC speaks only Basic"),
      "Use a local relay proxy that can sign in");
}

MaybeFinding WantsAPassword(const Evidence& e) {
  if (e.seen.tunnel.status != 407 && e.seen.tunnel.status != 401) return std::nullopt;
  const bool given = !e.to.route.proxy->user_info.empty();
  return ProxyFailed(e.to,
                     StrCat(given ? "rejected the user name and password" : "wants a password",
                            " (HTTP ", e.seen.tunnel.status, ")"),
                     given ? "Correct them" : "Write it as http://user:password@host:port");
}

MaybeFinding DoesNotKnowTheName(const Evidence& e) {
  if (!e.seen.tunnel.unknown_name) return std::nullopt;
  return ServerIsAtFault(e, Cause::kNameNotFound,
                         StrCat("works, but cannot resolve the server's name, ", e.to.target.host),
                         "Check the spelling");
}

MaybeFinding CannotReachTheServer(const Evidence& e) {
  const int status = e.seen.tunnel.status;
  if (status != 500 && (status < 502 || status > 504)) return std::nullopt;
  return ServerIsAtFault(
      e, Cause::kNoBackend,
      StrCat("answers, but cannot reach the server ", e.where, " (HTTP ", status, ")"),
      "Start the server and check its name and port");
}

MaybeFinding ForbidsTheTunnel(const Evidence& e) {
  if (e.seen.tunnel.kind != Kind::kHttp1) return std::nullopt;
  const int status = e.seen.tunnel.status;
  return ProxyFailed(
      e.to, StrCat("refused the tunnel with HTTP ", status),
      status == 403 ? StrCat("Have it allow CONNECT to this host and to port ", e.to.target.port)
                    : "Name a proxy that supports CONNECT");
}

MaybeFinding JudgeSocks(const Evidence& e) {
  const std::string& name = e.to.target.host;
  switch (e.seen.tunnel.socks) {
    case Socks::kNoAnswer:
    case Socks::kOpen:
      break;
    case Socks::kWantsPassword:
      if (!e.to.route.proxy->user_info.empty()) {
        return ProxyFailed(e.to, "takes neither a password nor a client without one",
                           "Use a local relay proxy that can sign in");
      }
      return ProxyFailed(e.to, "does not admit a client without a password",
                         "Put user:password@ before its host");
    case Socks::kRejectsPassword:
      return ProxyFailed(e.to, "rejected the user name and password", "Correct them");
    case Socks::kHangsUpOnRequest:
      return ProxyFailed(e.to, "admitted this client, and then hung up on the request for a tunnel",
                         "ssh -D does that when it cannot reach the server: start the server, and "
                         "check its name and port");
    case Socks::kForbids:
      return ProxyFailed(e.to, "says that its rules forbid the tunnel",
                         StrCat("Have it allow this host and port ", e.to.target.port));
    case Socks::kServerRefuses:
      return ServerIsAtFault(e, Cause::kNoBackend,
                             StrCat("answers, but the server ", e.where, " refuses its connection"),
                             "Start the server and check its port");
    case Socks::kServerUnreachable:
      return ServerIsAtFault(e, Cause::kNoBackend,
                             StrCat("answers, but cannot reach the server ", e.where),
                             "Check the server's name, and that its host is up");
    case Socks::kFails:
      return ProxyFailed(e.to, StrCat("could not open a tunnel to ", e.where),
                         "Check the server's name and port, and read the proxy's log");
    case Socks::kNameNotFound:
    case Socks::kLookUpFailed:
      const bool is_missing = e.seen.tunnel.socks == Socks::kNameNotFound;
      return Finding{is_missing ? Cause::kNameNotFound : Cause::kDnsUnavailable, "proxy",
                     is_missing ? "no such name" : "no answer",
                     StrCat("With socks5:// this machine looks ", name, " up, and DNS ",
                            is_missing ? "has no address for it." : "gave no answer."),
                     "Check the spelling, or write socks5h:// to have the proxy look it up."};
  }
  return std::nullopt;
}

MaybeFinding TunnelIsSilent(const Evidence& e) {
  if (e.seen.tunnel.kind != Kind::kSilent) return std::nullopt;
  return ServerIsAtFault(e, Cause::kTimedOut, "has not answered the request for a tunnel",
                         "Check that the server is up and that the proxy is not stuck");
}

MaybeFinding IsNoSocksProxy(const Evidence& e) {
  if (e.to.route.proxy->kind == Proxy::Kind::kHttp) return std::nullopt;
  return ProxyFailed(e.to,
                     e.seen.tunnel.kind == Kind::kClosed ? "hung up on the SOCKS5 greeting"
                                                         : "does not speak SOCKS5",
                     "Check its port, or write http:// if it is an HTTP proxy");
}

MaybeFinding IsNoHttpProxy(const Evidence& e) {
  return ProxyFailed(e.to,
                     e.seen.tunnel.kind == Kind::kClosed ? "hung up on the request for a tunnel"
                                                         : "does not speak HTTP",
                     "Name a plain HTTP proxy that admits this client, not a SOCKS or TLS one");
}

}  // namespace

Finding ProxyFailed(const Destination& to, const std::string& what, const std::string& fix) {
  return {Cause::kProxyFailed, "proxy", "the proxy " + what, StrCat(TheProxy(to), " ", what, "."),
          fix + OrGoDirect(to)};
}

MaybeFinding JudgeTunnel(const Evidence& e) {
  if (e.seen.tunnel.kind == Kind::kNotAsked || e.seen.tunnel.open()) return std::nullopt;
  return FirstOf(
      {JudgeSocks, WantsAnotherScheme, WantsAPassword, DoesNotKnowTheName, CannotReachTheServer,
       ForbidsTheTunnel, TunnelIsSilent, IsNoSocksProxy, IsNoHttpProxy},
      e);
}

}  // namespace redial::internal
