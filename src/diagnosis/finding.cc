#include "diagnosis/finding.h"

#include <cerrno>
#include <system_error>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

namespace redial::internal {
namespace {

using absl::StrCat;

// Applies when gRPC's TCP connect failed, but redial's own diagnostic socket saw no such error.
// Conditions may have changed between the two connects. Or redial opened no socket at all, because
// only gRPC can find or reach the server (for an xds: target, say). This rule recovers the errno
// from gRPC's error text, and diagnoses that errno.
MaybeFinding GrpcCouldNotConnect(const Evidence& e) {
  if (e.seen.grpc.kind != Verdict::Kind::kFailed || e.seen.connect_error.value_or(0) != 0)
    return std::nullopt;
  for (const int error : {ECONNREFUSED, EMFILE, EHOSTUNREACH, ENETUNREACH, EACCES}) {
    if (!absl::StrContains(e.seen.grpc.text, std::generic_category().message(error))) continue;
    AddressObservation later = e.seen;
    later.connect_error = error;
    return JudgeConnect({e.to, later, e.local, e.where});
  }
  return std::nullopt;
}

MaybeFinding GrpcCouldNotResolve(const Evidence& e) {
  const std::string& text = e.seen.grpc.text;
  if (e.seen.address || e.to.target.host.empty() ||
      !Mentions(text, {"dns resolution failed", "errors resolving"}))
    return std::nullopt;
  const bool absent = Mentions(text, {"not found", "not known", "no data"});
  return JudgeLookup(
      e.to, {absent ? Lookup::Kind::kNotFound : Lookup::Kind::kFailed, "gRPC's look-up failed", {}},
      e.local);
}

// If gRPC has given a reason of its own, other rules deal with that.
MaybeFinding PeerBeganWithAck(const Evidence& e) {
  if (!BeganWithAck(e.seen) || !e.seen.grpc.text.empty()) return std::nullopt;
  return Finding{Cause::kUnknown, "grpc", "the first frame was not valid HTTP/2",
                 StrCat(e.where, kBeganWithAck), kLookForAFilter};
}

MaybeFinding GrpcIsSilent(const Evidence& e) {
  if (e.seen.grpc.kind == Verdict::Kind::kFailed) return std::nullopt;
  // gRPC's upcoming HTTP/2 transport reports nothing for some TLS rejections, so use what redial
  // saw in its own diagnostic handshake.
  const Handshake& handshake = e.seen.handshake;
  if (MaybeFinding finding =
          handshake.inner.kind == Reply::Kind::kClosed ? JudgeTls(e) : std::nullopt)
    return finding;
  if (HasAnsweredProbe(e.seen)) {
    return Finding{
        Cause::kTimedOut, "grpc", "gRPC has not finished its handshake",
        StrCat(e.where, " answered a probe, but gRPC has not finished its own handshake."),
        "The link may be very slow or may stall, or gRPC may be waiting for its credentials."};
  }
  if (e.seen.address) return Silent(e, "grpc");
  return Finding{Cause::kTimedOut, "grpc", "no answer",
                 StrCat("gRPC gets no answer from ", e.where, "."),
                 "Check that it is up, and that its name resolves."};
}

MaybeFinding GrpcMetHttp1(const Evidence& e) {
  if (!Mentions(e.seen.grpc.text, {"http1.x server"})) return std::nullopt;
  return Finding{Cause::kNotGrpc, "grpc", "answered with HTTP/1",
                 StrCat(e.where, " answered with HTTP/1, which is not gRPC."),
                 "Dial the server's gRPC port, or turn HTTP/2 on in the front."};
}

MaybeFinding GrpcMetAProtocolError(const Evidence& e) {
  if (!MentionsProtocolError(e.seen.grpc.text)) return std::nullopt;
  return GrpcRejectedThePeer(e, "grpc");
}

// Under TLS this applies only if redial's own diagnostic TLS handshake finished. Otherwise the
// hang-up could as well mean a rejected certificate.
MaybeFinding GrpcWasHungUpOn(const Evidence& e) {
  const bool understood = e.to.security == Security::kPlaintext || e.seen.handshake.finished;
  if (!understood || !ShowsHangUp(e.seen.grpc)) return std::nullopt;
  return Finding{
      Cause::kClosedByPeer, "grpc", "closed the connection",
      StrCat(e.where, " accepts gRPC's connection and then closes it."),
      "The server may be stopping or restarting, or behind a balancer that has lost it."};
}

MaybeFinding GrpcGaveNoReason(const Evidence& e) {
  if (!e.seen.grpc.text.empty()) return std::nullopt;
  return Finding{
      Cause::kUnknown, "grpc", "no reason given",
      StrCat("gRPC could not get or keep a connection to ", e.where, ", and has not said why yet."),
      "Allow more time, or run `redial check` on it."};
}

MaybeFinding OnConnectFailed(const Evidence& e) {
  if (!e.seen.on_connect_error) return std::nullopt;
  const std::string& error = *e.seen.on_connect_error;
  return Finding{Cause::kOnConnectFailed, "on_connect", error,
                 StrCat(e.where, " is connected, but on_connect did not succeed (", error, ")."),
                 "Mend what it reports, in the function or at the server."};
}

}  // namespace

MaybeFinding Judge(const Evidence& e) {
  if (e.seen.grpc.kind == Verdict::Kind::kConnected)
    return FirstOf({JudgeHealth, OnConnectFailed}, e);
  MaybeFinding finding =
      FirstOf({JudgeOwnGrpc, GrpcCouldNotConnect, GrpcCouldNotResolve, JudgeConnect, JudgeTunnel,
               JudgeProtocol, PeerBeganWithAck, GrpcIsSilent, JudgeTls, GrpcMetHttp1,
               GrpcMetAProtocolError, GrpcWasHungUpOn, GrpcGaveNoReason},
              e);
  if (!finding) return Unknown(e, "grpc", e.seen.grpc.text);
  // A finding may rest on redial's diagnostic connection, which can behave differently from gRPC's.
  // Unless gRPC itself has failed too, assume that the next attempt may succeed.
  if (e.seen.grpc.kind != Verdict::Kind::kFailed) finding->hopeless_for = absl::ZeroDuration();
  return finding;
}

bool Mentions(absl::string_view text, std::initializer_list<const char*> phrases) {
  const std::string plain = absl::StrReplaceAll(absl::AsciiStrToLower(text), {{"_", " "}});
  return std::any_of(phrases.begin(), phrases.end(),
                     [&](const char* phrase) { return absl::StrContains(plain, phrase); });
}

bool MentionsHangUp(absl::string_view text) {
  return !MentionsProtocolError(text) &&
         Mentions(text, {"socket closed", "connection reset", "broken pipe", "end of tcp stream",
                         "goaway"});
}

bool MentionsProtocolError(absl::string_view text) {
  return Mentions(text, {"failed parsing http/2", "as the first frame", "unexpected settings ack"});
}

bool ShowsHangUp(const Verdict& verdict) {
  return verdict.peer_hung_up || MentionsHangUp(verdict.text);
}

bool HasAnsweredProbe(const AddressObservation& seen) {
  return seen.plaintext.kind == Reply::Kind::kHttp2 ||
         seen.handshake.inner.kind == Reply::Kind::kHttp2;
}

bool BeganWithAck(const AddressObservation& seen) {
  return seen.plaintext.begins_with_ack || seen.handshake.inner.begins_with_ack;
}

Finding GrpcRejectedThePeer(const Evidence& e, const char* step) {
  return {Cause::kUnknown, step, "gRPC could not accept the answer",
          StrCat("gRPC closed its connection to ", e.where,
                 ", because what it received was not valid HTTP/2."),
          kLookForAFilter};
}

Finding Unknown(const Evidence& e, const char* step, const std::string& text) {
  return {Cause::kUnknown, step, text,
          StrCat("Cannot use ", e.where, ", for a reason that redial does not recognise: ", text),
          ""};
}

Finding Silent(const Evidence& e, const char* step) {
  const AddressObservation& seen = e.seen;
  // gRPC does not reveal how much the peer has sent, so use the reply seen on redial's own
  // diagnostic socket.
  const Reply& reply = seen.tls.kind == Reply::Kind::kNotAsked ? seen.plaintext : seen.tls;
  const char* what = " accepts connections, but has not completed gRPC's handshake.";
  if (reply.kind == Reply::Kind::kSilent && !reply.is_partial) {
    what = " accepts connections but does not answer.";
  } else if (reply.is_partial || reply.kind == Reply::Kind::kTls) {
    what = " begins to answer, and then goes silent.";
  }
  // Suspect the MTU only under TLS to a remote server: a plaintext greeting fits in a small packet,
  // and a certificate does not.
  return {Cause::kTimedOut, step, "connected, then no answer", StrCat(e.where, what),
          e.to.security == Security::kPlaintext || e.to.route.local
              ? "The server may be frozen or overloaded, or a front may be holding the connection "
                "for one that is down."
              : "The server may be frozen or overloaded, or the path may drop large packets: try a "
                "lower MTU on this interface."};
}

}  // namespace redial::internal
