// Rules for TLS. gRPC's own attempt to connect decides whether the handshake fails. The probe, a
// separate diagnostic handshake that redial makes with OpenSSL, supplies the details.
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "diagnosis/finding.h"
#include "route/text.h"

namespace redial::internal {
namespace {

using absl::StrCat;
using Kind = Reply::Kind;

Finding Hopeless(Cause cause, std::string detail, std::string problem, std::string remedy) {
  return {cause,
          "tls",
          std::move(detail),
          std::move(problem),
          std::move(remedy),
          absl::InfiniteDuration()};
}

bool GrpcSays(const Evidence& e, std::initializer_list<const char*> phrases) {
  return Mentions(e.seen.grpc.text, phrases);
}
bool IsOpaque(const Evidence& e) { return e.to.security == Security::kOpaque; }
bool DialsAnAddress(const Evidence& e) {
  return Address::FromIp(e.to.verified_name, 0).has_value();
}
std::string TheCertificate(const Evidence& e) { return "The certificate of " + e.where; }
std::string Dialled(const Evidence& e) { return Printable(e.to.verified_name); }

// Returns the server's certificate, or an empty one if redial's diagnostic handshake saw none.
const Certificate& Shown(const Evidence& e) {
  static const auto* const kNone = new Certificate;
  return e.seen.handshake.certificate ? *e.seen.handshake.certificate : *kNone;
}

// ---- The server's chain

// Whether the certificate's issuer is untrusted, according to gRPC's error or to redial's own
// diagnostic handshake. That handshake may lack the root certificates that gRPC uses, and it then
// finds every issuer unknown. In that case its result is believed only if the certificate has no
// other fault that would explain the failure.
bool IsUntrusted(const Evidence& e) {
  const Certificate& shown = Shown(e);
  const bool has_other_fault =
      shown.bad_date || shown.wrong_usage || !shown.weakness.empty() || !shown.other_flaw.empty();
  return GrpcSays(e, {"local issuer", "self-signed", "self signed", "first cert"}) ||
         (shown.unknown_issuer && (shown.roots_known || !has_other_fault));
}

std::string Issuer(const Evidence& e) {
  return e.seen.handshake.certificate ? StrCat("\"", Shown(e).issuer, "\"") : "an authority";
}

std::string Trust(const Evidence& e) {
  return StrCat("that authority's certificate in ", e.to.vocabulary.roots());
}

Finding Untrusted(const Evidence& e, const std::string& more, std::string remedy) {
  return Hopeless(Cause::kTlsUntrusted, StrCat("issued by ", Issuer(e), ", which is not trusted"),
                  StrCat(TheCertificate(e), " was issued by ", Issuer(e),
                         ", which this client does not trust", more, "."),
                  std::move(remedy));
}

// If a trusted root has the issuer's name but another key, the signature check fails, and gRPC
// quotes one of these low-level errors.
bool SignatureFails(const Evidence& e) {
  return GrpcSays(e, {"evp lib", "invalid padding", "padding check", "block type is not",
                      "too large for modulus", "wrong signature length", "wrong public key type",
                      "certificate signature failure"});
}

MaybeFinding AuthorityWasMadeAgain(const Evidence& e) {
  if (!Shown(e).namesake_root && !SignatureFails(e)) return std::nullopt;
  return Untrusted(
      e, ": a trusted root has the same name, but another key",
      StrCat("The authority was probably made again, so put the current copy of ", Trust(e), "."));
}

MaybeFinding IsADefaultCertificate(const Evidence& e) {
  if (!IsUntrusted(e) || !e.seen.handshake.certificate || Shown(e).name_matches)
    return std::nullopt;
  return Untrusted(
      e, StrCat(", and is for ", NamesIn(Shown(e)), ", not ", Dialled(e)),
      StrCat("If that is a front's default certificate, set ", e.to.vocabulary.server_name(),
             " to a "
             "name that the front serves; otherwise set it to one of those names, and put ",
             Trust(e), "."));
}

MaybeFinding ProxyMayInspectTls(const Evidence& e) {
  if (!IsUntrusted(e) || !e.to.route.proxy || e.to.route.proxy->exemption.empty())
    return std::nullopt;
  return Untrusted(e, "",
                   StrCat("If the proxy in ", e.to.route.proxy->variable,
                          " inspects TLS, have it exempt ", e.to.target.host, " or add that to ",
                          e.to.route.proxy->exemption, "; otherwise put ", Trust(e), "."));
}

MaybeFinding IssuerIsUnknown(const Evidence& e) {
  if (!IsUntrusted(e)) return std::nullopt;
  return Untrusted(
      e, "",
      StrCat("Put ", Trust(e),
             Shown(e).self_signed ? "; it is the server's own certificate."
                                  : "; if it is an intermediate, the server can send it instead."));
}

std::string Authority(const BadDate& date) {
  return StrCat(date.is_root ? "the root \"" : "the intermediate \"", date.authority, "\"");
}

MaybeFinding IsOutOfDate(const Evidence& e) {
  if (!Shown(e).bad_date && !GrpcSays(e, {"has expired", "not yet valid"})) return std::nullopt;
  const BadDate date = Shown(e).bad_date.value_or(
      BadDate{"is outside its dates",
              GrpcSays(e, {"has expired"}) ? absl::InfiniteDuration() : absl::ZeroDuration()});
  const bool expired = date.valid_in == absl::InfiniteDuration();
  std::string which = "the certificate";
  std::string problem = StrCat(
      TheCertificate(e), Shown(e).bad_date ? " " : ", or one that it depends on, ", date.text, ".");
  std::string remedy = "Renew it";
  if (!date.authority.empty()) {
    which = Authority(date);
    problem = StrCat(TheCertificate(e), " depends on ", which, ", which ", date.text, ".");
    remedy = date.is_root ? StrCat("Put a current root in ", e.to.vocabulary.roots())
                          : "Have the server send a current intermediate";
  }
  return Finding{Cause::kTlsExpired,
                 "tls",
                 StrCat(which, " ", date.text),
                 problem,
                 (expired ? remedy : "Wait until then") + ", or check this machine's clock.",
                 date.valid_in};
}

MaybeFinding HasTheWrongUsage(const Evidence& e) {
  if (!Shown(e).wrong_usage && !GrpcSays(e, {"certificate purpose"})) return std::nullopt;
  return Hopeless(
      Cause::kTlsUntrusted, "the certificate is not for a server",
      TheCertificate(e) + " has a key usage that does not allow it to identify a server.",
      "Issue it again with the extended key usage serverAuth and the key usage digitalSignature.");
}

MaybeFinding IsWeak(const Evidence& e) {
  if (Shown(e).weakness.empty() && !GrpcSays(e, {"too weak"})) return std::nullopt;
  const std::string weakness = Shown(e).weakness.empty() ? "too weak" : Shown(e).weakness;
  return Hopeless(
      Cause::kTlsUntrusted, weakness,
      StrCat(TheCertificate(e), ", or one that it depends on, is too weak (", weakness, ")."),
      "Issue it again with SHA-256 and an RSA key of at least 2048 bits, or a P-256 key.");
}

MaybeFinding HasAnotherFlaw(const Evidence& e) {
  const std::string& flaw = Shown(e).other_flaw;
  if (flaw.empty()) return std::nullopt;
  return Hopeless(Cause::kTlsUntrusted, flaw,
                  StrCat(TheCertificate(e), " fails verification: ", flaw, "."),
                  "Issue the chain again without that flaw; each authority in it needs CA:TRUE and "
                  "keyCertSign.");
}

MaybeFinding ChainIsRejected(const Evidence& e) {
  if (!GrpcSays(e, {"certificate verify failed"}) && !SignatureFails(e)) return std::nullopt;
  // If no rule finds the reason, the default finding leaves `hopeless_for` at zero, so that redial
  // keeps trying: the certificate could be about to become valid.
  return FirstOf({AuthorityWasMadeAgain, IsADefaultCertificate, ProxyMayInspectTls, IssuerIsUnknown,
                  HasTheWrongUsage, IsWeak, HasAnotherFlaw, IsOutOfDate},
                 e)
      .value_or(Finding{
          Cause::kTlsUntrusted, "tls", "certificate verify failed",
          TheCertificate(e) + " fails gRPC's verification, for a reason that redial could not see.",
          "Check that this client trusts its issuer, and that it is in date."});
}

// ---- The server's name

Finding Mismatch(const Evidence& e, const std::string& why, const std::string& remedy) {
  const std::string names = e.seen.handshake.certificate ? NamesIn(Shown(e)) : "other names";
  return Hopeless(Cause::kTlsNameMismatch, "the certificate is for " + names,
                  StrCat(TheCertificate(e),
                         why.empty() ? StrCat(" is for ", names, ", not ", Dialled(e)) : why, "."),
                  remedy);
}

std::string IssueAgain(const Evidence& e) {
  return StrCat("Issue it again with the subjectAltName ",
                DialsAnAddress(e) ? "IP:" : "DNS:", Dialled(e));
}

MaybeFinding NameIsOnlyTheCommonName(const Evidence& e) {
  if (Dialled(e).empty() || !absl::EqualsIgnoreCase(Shown(e).common_name, Dialled(e)))
    return std::nullopt;
  return Mismatch(
      e,
      StrCat(" has ", Dialled(e), " only as its common name, which gRPC ignores ",
             DialsAnAddress(e) ? "for an IP address" : "when there is any subjectAltName"),
      IssueAgain(e) + ".");
}

MaybeFinding NameOnlyLooksRight(const Evidence& e) {
  const Certificate& shown = Shown(e);
  for (const std::string& name :
       shown.has_alt_names ? shown.alt_names : std::vector{shown.common_name}) {
    const size_t star = name.rfind('*');
    const bool wildcard = star != std::string::npos &&
                          absl::EndsWithIgnoreCase("." + Dialled(e), name.substr(star + 1));
    const size_t at = name.find(Dialled(e));
    const bool decorated = at != std::string::npos &&
                           name.find_first_of(":/, ") != std::string::npos &&
                           !Address::FromIp(name, 0);
    if (!wildcard && !decorated) continue;
    return Mismatch(
        e,
        StrCat(" is for \"", name, "\", which does not match ", Dialled(e),
               wildcard
                   ? ": a wildcard stands for exactly one whole label, before at least two more"
                   : ": a name holds no port, scheme, comma or space"),
        IssueAgain(e) + ".");
  }
  return std::nullopt;
}

MaybeFinding NameIsRejected(const Evidence& e) {
  if (!GrpcSays(e, {"is not in peer certificate", "hostname verification"})) return std::nullopt;
  return FirstOf({NameIsOnlyTheCommonName, NameOnlyLooksRight}, e)
      .value_or(Mismatch(e, "",
                         StrCat("Dial one of its names, or set ", e.to.vocabulary.server_name(),
                                " to it; a "
                                "front picks its certificate by that name.")));
}

MaybeFinding FrontDoesNotServeTheName(const Evidence& e) {
  if (!Mentions(e.seen.handshake.alert + e.seen.grpc.text, {"unrecognized name"}))
    return std::nullopt;
  return Hopeless(
      Cause::kTlsNameMismatch, "the server does not know the name",
      StrCat(e.where, " refuses TLS for the name ", Dialled(e), " (alert: unrecognized name)."),
      StrCat("Dial a name that it serves, or set ", e.to.vocabulary.server_name(), " to one."));
}

// ---- The negotiation

MaybeFinding LacksAlpn(const Evidence& e) {
  if (!GrpcSays(e, {"alpn"})) return std::nullopt;
  return Finding{Cause::kNotGrpc, "tls", "TLS without ALPN",
                 StrCat(e.where, " ends TLS without choosing h2 by ALPN, which gRPC requires."),
                 "Turn that on in the front: \"alpn h2\" in HAProxy, http2 in nginx."};
}

MaybeFinding NoVersionInCommon(const Evidence& e) {
  const Handshake& handshake = e.seen.handshake;
  if (!Mentions(handshake.error + e.seen.grpc.text, {"protocol version", "unsupported protocol"}))
    return std::nullopt;
  return Hopeless(Cause::kTlsIncompatible, "no TLS version in common",
                  StrCat(e.where, " has no TLS version in common with gRPC."),
                  "Turn on TLS 1.2 or 1.3 at the server.");
}

MaybeFinding NoCipherInCommon(const Evidence& e) {
  const Handshake& handshake = e.seen.handshake;
  // Under TLS 1.2, a server also sends "handshake failure" when a client certificate is missing.
  if (handshake.wants_certificate && !handshake.accepted) return std::nullopt;
  if (!GrpcSays(
          e, {"alert handshake failure", "insufficient security", "wrong curve", "dh key too small",
              "no suitable signature", "wrong signature type", "legacy renegotiation"})) {
    return std::nullopt;
  }
  return Hopeless(Cause::kTlsIncompatible, "no cipher or curve in common",
                  StrCat(e.where, " has no TLS cipher or curve in common with gRPC",
                         handshake.finished ? StrCat(", though it agreed on ", handshake.agreed,
                                                     " with a broader offer")
                                            : "",
                         "."),
                  "Allow TLS 1.3, or ECDHE with AES-GCM, on the curve P-256 (prime256v1), with an "
                  "RSA or P-256 key.");
}

// ---- The client's certificate

Finding OwnIsRejected(const Evidence& e, const std::string& why, std::string remedy) {
  return Hopeless(
      Cause::kClientCertificateRequired, "the server rejected this client's certificate",
      StrCat(e.where, " rejected this client's certificate", why, "."), std::move(remedy));
}

// gRPC cannot even load a client certificate that is too weak, so it fails against any server.
MaybeFinding OwnIsWeak(const Evidence& e) {
  if (!e.seen.handshake.own.weak || GrpcSays(e, {"handshake"})) return std::nullopt;
  return Finding{
      Cause::kClientCertificateRequired, "tls", "this client's certificate is too weak",
      "This client's certificate has a key or a signature that the TLS library rejects as too "
      "weak.",
      "Issue it again with SHA-256 and an RSA key of at least 2048 bits, or a P-256 key."};
}

MaybeFinding OwnIsOutOfDate(const Evidence& e) {
  const std::optional<BadDate>& date = e.seen.handshake.own.bad_date;
  if (!date) return std::nullopt;
  Finding finding =
      OwnIsRejected(e,
                    StrCat(date->authority.empty() ? "" : ": it depends on " + Authority(*date),
                           ", which ", date->text),
                    StrCat("Put a current one in ", e.to.vocabulary.client_certificate(),
                           ", or check the clocks."));
  finding.hopeless_for = date->valid_in;
  return finding;
}

MaybeFinding OwnHasTheWrongUsage(const Evidence& e) {
  if (!e.seen.handshake.own.wrong_usage) return std::nullopt;
  return OwnIsRejected(e, ", whose key usage does not allow it to identify a client",
                       "Issue it again with the extended key usage clientAuth.");
}

MaybeFinding OwnIssuerIsNotWanted(const Evidence& e) {
  const OwnCertificate& own = e.seen.handshake.own;
  if (own.wanted_issuers.empty()) return std::nullopt;
  return OwnIsRejected(e,
                       StrCat(": it was issued by \"", own.issuer,
                              "\", and the server asks for one from ", own.wanted_issuers),
                       StrCat("Put such a one, followed by any intermediates, in ",
                              e.to.vocabulary.client_certificate(), "."));
}

// Diagnoses a TLS error that came after a successful handshake. If the server sent no alert, the
// error arose on our side while reading a record, so the record may have been damaged in transit.
MaybeFinding RecordIsDamaged(const Evidence& e) {
  const Handshake& handshake = e.seen.handshake;
  if (!handshake.finished || handshake.error.empty() || !handshake.alert.empty())
    return std::nullopt;
  return Finding{Cause::kUnknown, "tls", handshake.error,
                 StrCat("What ", e.where, " sends after the TLS handshake cannot be read (",
                        handshake.error, ")."),
                 "Something on the path may alter the bytes."};
}

MaybeFinding CertificateIsWanted(const Evidence& e) {
  const Handshake& handshake = e.seen.handshake;
  if (!handshake.wants_certificate || handshake.accepted || handshake.inner.kind != Kind::kClosed)
    return std::nullopt;
  if (handshake.sent_certificate) {
    return FirstOf({OwnIsOutOfDate, OwnHasTheWrongUsage, OwnIssuerIsNotWanted}, e)
        .value_or(OwnIsRejected(
            e, StrCat(", which was issued by \"", handshake.own.issuer, "\""),
            StrCat(
                "Put one from the authority that it now trusts, followed by any intermediates, in ",
                e.to.vocabulary.client_certificate(), ".")));
  }
  // redial's diagnostic handshake did not send the client certificate that the channel has, so the
  // server's rejection of that handshake proves nothing.
  if (e.to.has_client_certificate) return std::nullopt;
  Finding finding = Hopeless(
      Cause::kClientCertificateRequired, "the server requires a client certificate",
      StrCat(e.where, " requires a client certificate."),
      StrCat("Put one that is in date and that it trusts in ", e.to.vocabulary.client_certificate(),
             IsOpaque(e) ? "; if there is one, the server behind this front may be down." : "."));
  // If the user supplied a credentials object (IsOpaque), gRPC may have a client certificate that
  // redial cannot see. This server rejects a client that has no certificate with a TLS alert. So if
  // gRPC got no alert, the server accepted gRPC's certificate and hung up for another reason. That
  // reason may be temporary, so a later attempt may succeed.
  if (IsOpaque(e) && !handshake.alert.empty() &&
      !GrpcSays(e, {"alert", "unwrap", "tsi protocol"})) {
    finding.hopeless_for = absl::ZeroDuration();
  }
  return finding;
}

MaybeFinding ClosesAfterTls(const Evidence& e) {
  const Handshake& handshake = e.seen.handshake;
  if (!handshake.finished || handshake.inner.kind != Kind::kClosed || !handshake.alert.empty())
    return std::nullopt;
  return Finding{Cause::kClosedByPeer, "http2", "closed the connection after TLS",
                 StrCat(e.where, " completes TLS and then closes the connection."),
                 "It may be a TLS terminator with no server behind it, or one that sends the "
                 "server the PROXY protocol."};
}

MaybeFinding SendsAnotherAlert(const Evidence& e) {
  const std::string& alert = e.seen.handshake.alert;
  if (alert.empty() || !GrpcSays(e, {"alert"})) return std::nullopt;
  return Finding{Cause::kClosedByPeer, "tls", "TLS alert: " + alert,
                 StrCat(e.where, " breaks off the TLS handshake with the alert \"", alert, "\"."),
                 "Read its log; it may have no certificate for the name " + Dialled(e) + "."};
}

// gRPC's server sends no alert when it shares no TLS parameters with a client: it just hangs up.
MaybeFinding HangsUpOnGrpcsOffer(const Evidence& e) {
  const Handshake& handshake = e.seen.handshake;
  if (handshake.inner.kind != Kind::kHttp2 || !GrpcSays(e, {"handshake"}) ||
      !ShowsHangUp(e.seen.grpc))
    return std::nullopt;
  return Finding{
      Cause::kClosedByPeer, "tls", "closed in the middle of gRPC's handshake",
      StrCat(e.where, " hangs up on gRPC's TLS handshake, though it agreed on ", handshake.agreed,
             " with a broader offer."),
      "It may be restarting, or lack the AES-GCM ciphers and the curve P-256 that gRPC offers."};
}

}  // namespace

std::string NamesIn(const Certificate& certificate) {
  constexpr size_t kLongestList = 200;
  if (certificate.has_alt_names && certificate.alt_names.empty()) return "no host name";
  if (certificate.alt_names.empty()) return "CN=" + certificate.common_name;
  const std::string names = absl::StrJoin(certificate.alt_names, ", ");
  return names.size() > kLongestList ? names.substr(0, kLongestList) + "..." : names;
}

MaybeFinding JudgeTls(const Evidence& e) {
  if (e.to.security == Security::kPlaintext) return std::nullopt;
  return FirstOf({ChainIsRejected, NameIsRejected, FrontDoesNotServeTheName, LacksAlpn,
                  NoVersionInCommon, NoCipherInCommon, OwnIsWeak, RecordIsDamaged,
                  CertificateIsWanted, ClosesAfterTls, SendsAnotherAlert, HangsUpOnGrpcsOffer},
                 e);
}

}  // namespace redial::internal
