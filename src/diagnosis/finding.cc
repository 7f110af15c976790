#include "diagnosis/finding.h"

#include <cerrno>
#include <system_error>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "diagnosis/reply.h"
#include "runtime/process.h"
#include "target/text.h"

namespace redial::internal {
namespace {

using absl::StrCat;
using Kind = Reply::Kind;
using MaybeFinding = std::optional<Finding>;

// OpenSSL writes "certificate verify failed" where BoringSSL writes "CERTIFICATE_VERIFY_FAILED".
bool Mentions(const Verdict& verdict, std::initializer_list<const char*> phrases) {
  const std::string text = absl::StrReplaceAll(absl::AsciiStrToLower(verdict.text), {{"_", " "}});
  return std::any_of(phrases.begin(), phrases.end(),
                     [&](const char* phrase) { return absl::StrContains(text, phrase); });
}

Finding ProxyFailed(const Plan& plan, const std::string& what) {
  const Proxy& proxy = *plan.route.proxy;
  const std::string at =
      proxy.port == 0 ? "" : " at " + Printable(JoinHostPort(proxy.host, proxy.port));
  return {Cause::kProxyFailed, "proxy", StrCat("the proxy", at, " ", what),
          StrCat("The proxy", at, ", set by ", proxy.variable, ", ", what,
                 ". Fix the proxy, or go direct by adding ", plan.target.host, " to ",
                 proxy.exemption, ".")};
}

Finding Unknown(const char* step, const std::string& where, const std::string& text) {
  return {Cause::kUnknown, step, text,
          StrCat("Cannot use ", where, ", for a reason that redial does not recognise: ", text)};
}

Finding Silent(const char* step, const std::string& where) {
  return {Cause::kTimedOut, step, "connected, then no answer",
          StrCat(where,
                 " accepts connections but does not answer. The server may be frozen, "
                 "overloaded or still starting, or a firewall may drop its replies.")};
}

Finding NotGrpc(const char* step, const std::string& where, const std::string& what) {
  return {Cause::kNotGrpc, step, "answered with " + what,
          StrCat(where, " answered with ", what,
                 ", which is not gRPC. Check that this is the "
                 "server's gRPC port.")};
}

std::string Describe(const Reply& reply) {
  return StrCat(reply.kind == Kind::kHttp1 ? "HTTP/1 (\"" : "another protocol (\"", reply.text,
                "\")");
}

MaybeFinding JudgeConnect(const Plan& plan, const AddressObservation& seen,
                          const std::string& where) {
  if (seen.connect_error == 0) return std::nullopt;
  const int error = seen.connect_error.value_or(ETIMEDOUT);
  const std::string text =
      seen.connect_error ? std::generic_category().message(error) : "no answer";
  const bool is_unix = seen.address->family() == AF_UNIX;
  const auto finding = [&](Cause cause, const std::string& hint) {
    return Finding{cause, "connect", text, hint};
  };
  if (error == EMFILE || error == ENFILE) return finding(Cause::kOutOfResources, DescriptorHint());
  if (error == EADDRINUSE || error == ENOBUFS || error == ENOMEM) {
    return finding(Cause::kOutOfResources,
                   StrCat("This machine has no local port or socket memory left to reach ", where,
                          ". Open fewer connections, or widen net.ipv4.ip_local_port_range."));
  }
  if (plan.route.proxy) return ProxyFailed(plan, StrCat("cannot be reached (", text, ")"));
  if (error == ECONNREFUSED || error == ENOENT || error == ENOTDIR) {
    return finding(Cause::kRefused, StrCat("Nothing listens on ", where,
                                           ". Start the server, or "
                                           "check the ",
                                           is_unix ? "path." : "port."));
  }
  if (is_unix) return error == EAGAIN ? Silent("connect", where) : Unknown("connect", where, text);
  switch (error) {
    case ETIMEDOUT:
      return finding(Cause::kTimedOut, StrCat("Packets to ", where,
                                              " get no answer. Check that the host is up and "
                                              "that no firewall drops this port."));
    case EACCES:
    case EPERM:
    case EADDRNOTAVAIL:
    case EAFNOSUPPORT:
    case EHOSTDOWN:
    case EHOSTUNREACH:
    case ENETDOWN:
    case ENETUNREACH:
      return finding(Cause::kUnreachable,
                     StrCat("There is no route to ", where, " (", text,
                            "). Check the address, the routes and the firewall."));
    default:
      return Unknown("connect", where, text);
  }
}

MaybeFinding JudgeTunnel(const Plan& plan, const Reply& tunnel) {
  if (tunnel.kind == Kind::kNotAsked || IsOpenTunnel(tunnel)) return std::nullopt;
  if (tunnel.kind == Kind::kHttp1) {
    return ProxyFailed(plan, StrCat("refused the tunnel with HTTP ", tunnel.status,
                                    tunnel.status == 407 ? " (it wants a valid password)" : ""));
  }
  if (tunnel.kind == Kind::kClosed) return ProxyFailed(plan, "hung up on the request for a tunnel");
  if (tunnel.kind != Kind::kSilent) return ProxyFailed(plan, "does not speak HTTP");
  // It may be the proxy that is stuck, or the server behind it.
  Finding finding = ProxyFailed(plan, "has not answered the request for a tunnel");
  finding.cause = Cause::kTimedOut;
  return finding;
}

// For a peer that did not take up the protocol offered to it.
MaybeFinding JudgeProtocol(const Plan& plan, const AddressObservation& seen,
                           const std::string& where) {
  const bool tls = plan.security != Security::kPlaintext;
  const bool asked_tls = tls && seen.tls.kind != Kind::kNotAsked;
  const Reply& first = asked_tls ? seen.tls : seen.plaintext;
  const Reply& second = asked_tls ? seen.plaintext : seen.tls;
  const char* step = tls ? "tls" : "http2";
  if (first.kind == Kind::kNotAsked || first.kind == (tls ? Kind::kTls : Kind::kHttp2)) {
    return std::nullopt;
  }
  if (tls && (first.kind == Kind::kHttp2 || second.kind == Kind::kHttp2)) {
    if (plan.security == Security::kOpaque && !Mentions(seen.grpc, {"ssl", "tls", "handshake"})) {
      return std::nullopt;
    }
    return Finding{Cause::kTlsNotOffered, step, "the server speaks plaintext",
                   StrCat(where,
                          " speaks plaintext gRPC, but this client uses TLS. Turn TLS off "
                          "here (options.tls, --tls, https://), or on at the server.")};
  }
  if (!tls && (first.kind == Kind::kTls || second.kind == Kind::kTls)) {
    const Handshake& handshake = seen.handshake;
    if (handshake.inner.kind == Kind::kHttp1 || handshake.inner.kind == Kind::kOther) {
      return NotGrpc(step, where, "TLS around " + Describe(handshake.inner));
    }
    if (absl::StrContains(handshake.error, "no application protocol")) {
      return NotGrpc(step, where, "TLS without HTTP/2");
    }
    return Finding{Cause::kTlsRequired, step, "the server speaks TLS",
                   StrCat(where,
                          " requires TLS, but this client uses plaintext. Set options.tls "
                          "(--tls, or --ca FILE for a private authority).")};
  }
  for (const Reply* reply : {&first, &second}) {
    if (reply->kind == Kind::kHttp1 || reply->kind == Kind::kOther) {
      return NotGrpc(step, where, Describe(*reply));
    }
  }
  // The channel may speak something that was not tried: TLS in a build without OpenSSL, or
  // whatever opaque credentials do.
  const bool both_closed =
      first.kind == Kind::kClosed && Mentions(seen.grpc, {"closed", "reset", "broken pipe"});
  const bool untried = !asked_tls || (plan.security == Security::kOpaque && !both_closed);
  if (tls && untried && seen.grpc.kind != Verdict::Kind::kNotAsked) return std::nullopt;
  if (first.kind == Kind::kSilent) return Silent(step, where);
  const bool untested = !tls && second.kind == Kind::kNotAsked;
  return Finding{
      Cause::kClosedByPeer, step, "accepted the connection, then closed it",
      StrCat(where,
             " accepts connections and closes them without a word. It may be a "
             "port forward or balancer with no server behind it",
             untested ? ", or a server that requires TLS." : ", or a server that is stopping.")};
}

MaybeFinding JudgeRejectedChain(const Plan& plan, const AddressObservation& seen,
                                const std::string& where) {
  const Handshake& handshake = seen.handshake;
  const std::string subject = "The certificate of " + where;
  if (!handshake.bad_date.empty() || Mentions(seen.grpc, {"has expired", "not yet valid"})) {
    const std::string date =
        handshake.bad_date.empty() ? "is outside its dates" : handshake.bad_date;
    return Finding{Cause::kTlsExpired, "tls", "the certificate " + date,
                   StrCat(subject, ", or one that it depends on, ", date,
                          ". Renew it, or check this machine's clock.")};
  }
  const bool said =
      Mentions(seen.grpc, {"local issuer", "self-signed", "self signed", "first cert"});
  // Without the roots in a file, the handshake finds every issuer unknown.
  const bool roots_known = !plan.pems.pem_root_certs.empty();
  if (!said && !(handshake.unknown_issuer && (roots_known || handshake.flaw.empty()))) {
    if (handshake.flaw.empty()) return std::nullopt;
    return Unknown("tls", where, StrCat(handshake.flaw, "; ", seen.grpc.text));
  }
  const std::string issuer =
      handshake.has_certificate ? "\"" + handshake.issuer + "\"" : "an authority";
  return Finding{Cause::kTlsUntrusted, "tls",
                 StrCat("issued by ", issuer, ", which is not trusted"),
                 StrCat(subject, " was issued by ", issuer, ", which this client does not trust. ",
                        plan.security == Security::kOpaque
                            ? "Add that authority to options.credentials."
                            : "Put that authority's certificate in tls.ca_file (--ca).")};
}

// gRPC has decided that the handshake fails. Our own handshake supplies the particulars.
MaybeFinding JudgeTls(const Plan& plan, const AddressObservation& seen, const std::string& where) {
  const Handshake& handshake = seen.handshake;
  if (Mentions(seen.grpc, {"certificate verify failed"})) {
    return JudgeRejectedChain(plan, seen, where);
  }
  if (Mentions(seen.grpc, {"is not in peer certificate", "hostname verification"})) {
    const std::string names = handshake.has_certificate ? handshake.names : "other names";
    return Finding{Cause::kTlsNameMismatch, "tls", "the certificate is for " + names,
                   StrCat("The certificate of ", where, " is for ", names, ", not ",
                          Printable(plan.verified_name),
                          ". Dial one of its names, or set tls.server_name (--server-name).")};
  }
  if (handshake.inner.kind == Kind::kHttp1 || handshake.inner.kind == Kind::kOther) {
    return NotGrpc("http2", where, "TLS around " + Describe(handshake.inner));
  }
  if (Mentions(seen.grpc, {"alpn", "no application protocol"})) {
    return NotGrpc("tls", where, "TLS without HTTP/2");
  }
  const bool hung_up = handshake.inner.kind == Kind::kClosed &&
                       Mentions(seen.grpc, {"closed", "reset", "broken pipe", "alert", "end of"});
  if (hung_up && handshake.wants_certificate) {
    const bool sent = !plan.pems.pem_cert_chain.empty();
    const char* remedy = plan.security == Security::kOpaque
                             ? "Put one that it trusts in options.credentials."
                             : "Set tls.cert_file and tls.key_file (--cert, --key) to one that is "
                               "in date and that it trusts.";
    const char* what =
        sent ? "rejected this client's certificate" : "requires a client certificate";
    return Finding{Cause::kClientCertificateRequired, "tls", StrCat("the server ", what),
                   StrCat(where, " ", what, ". ", remedy)};
  }
  if (hung_up && handshake.finished) {
    return Finding{Cause::kClosedByPeer, "http2", "closed the connection after TLS",
                   StrCat(where,
                          " completes TLS and then closes the connection. It may be a TLS "
                          "terminator with no server behind it.")};
  }
  return std::nullopt;
}

MaybeFinding JudgeHealth(const Plan& plan, const Health& health, const std::string& where) {
  const std::string name = Printable(plan.options.health_service.value_or(""));
  const std::string service = name.empty() ? "the server" : StrCat("service \"", name, "\"");
  switch (health.kind) {
    case Health::Kind::kNotAsked:
    case Health::Kind::kServing:
      return std::nullopt;
    case Health::Kind::kSilent:
      return Finding{Cause::kTimedOut, "health", "no answer",
                     StrCat(where, " is connected but does not answer the health check for ",
                            service, ". All of its threads may be busy.")};
    case Health::Kind::kNotServing:
      return Finding{Cause::kNotServing, "health", "not serving",
                     StrCat("The health check at ", where, " says that ", service,
                            " is not serving. Wait for it to start, or read the server's log.")};
    case Health::Kind::kNoSuchService:
      return Finding{Cause::kNotServing, "health", "no such service",
                     StrCat("The health check at ", where, " does not know ", service,
                            ". Check the name, or wait for the server to register it.")};
    case Health::Kind::kFailed:
      break;
  }
  return Unknown("health", where, "the health check failed with " + health.text);
}

}  // namespace

MaybeFinding Judge(const Plan& plan, const AddressObservation& seen, const std::string& where) {
  if (seen.grpc.kind == Verdict::Kind::kConnected) return JudgeHealth(plan, seen.health, where);
  MaybeFinding finding;
  if (seen.address) finding = JudgeConnect(plan, seen, where);
  if (!finding) finding = JudgeTunnel(plan, seen.tunnel);
  if (!finding) finding = JudgeProtocol(plan, seen, where);
  if (finding) return finding;
  if (seen.grpc.kind != Verdict::Kind::kFailed) {
    if (seen.address) return Silent("grpc", where);
    return Finding{Cause::kTimedOut, "grpc", "no answer",
                   StrCat("gRPC gets no answer from ", where,
                          ". Check that it is up, and that its "
                          "name resolves.")};
  }
  if (plan.security != Security::kPlaintext) finding = JudgeTls(plan, seen, where);
  if (finding) return finding;
  // Things changed between the probe and gRPC's own connection.
  for (const int error : {ECONNREFUSED, EMFILE}) {
    if (seen.address && absl::StrContains(seen.grpc.text, std::generic_category().message(error))) {
      AddressObservation later = seen;
      later.connect_error = error;
      return JudgeConnect(plan, later, where);
    }
  }
  return Unknown("grpc", where, seen.grpc.text);
}

Finding JudgeLookup(const Plan& plan, const Lookup& lookup) {
  const std::string text = lookup.kind == Lookup::Kind::kSilent ? "no answer" : lookup.text;
  const std::string& name = plan.target.host;
  if (lookup.kind == Lookup::Kind::kNoDescriptors) {
    return {Cause::kOutOfResources, "dns", "no descriptor for the look-up", DescriptorHint()};
  }
  if (plan.route.proxy) {
    return ProxyFailed(plan, plan.route.proxy->port == 0
                                 ? "is not written as http://[user:password@]host:port"
                                 : StrCat("has a name that does not resolve (", text, ")"));
  }
  if (lookup.kind == Lookup::Kind::kNotFound) {
    return {
        Cause::kNameNotFound, "dns", "no such name",
        StrCat("DNS has no address for ", name,
               ". Check the spelling and the namespace, or wait for the service to be created.")};
  }
  return {Cause::kDnsUnavailable, "dns", text,
          StrCat("DNS gave no answer for ", name, " (", text,
                 "). Check the name servers in /etc/resolv.conf, or dial a numeric address.")};
}

}  // namespace redial::internal
