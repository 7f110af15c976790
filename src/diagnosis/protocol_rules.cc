// Rules for a peer that does not answer in the protocol (TLS or plaintext HTTP/2) that the client
// used.
#include <absl/strings/str_cat.h>

#include "diagnosis/finding.h"
#include "diagnosis/http2_errors.h"

namespace redial::internal {
namespace {

using absl::StrCat;
using Kind = Reply::Kind;

bool UsesTls(const Evidence& e) { return e.to.security != Security::kPlaintext; }
const char* StepOf(const Evidence& e) { return UsesTls(e) ? "tls" : "http2"; }

// redial's diagnostic socket first tries the protocol that the channel uses, TLS or plaintext. If
// the peer rejects that protocol, redial tries the other one. First() and Second() return the
// peer's replies in that order. A build without OpenSSL cannot try TLS, so there First() is always
// the reply to plaintext.
const Reply& First(const Evidence& e) {
  return UsesTls(e) && e.seen.tls.kind != Kind::kNotAsked ? e.seen.tls : e.seen.plaintext;
}
const Reply& Second(const Evidence& e) {
  return &First(e) == &e.seen.tls ? e.seen.plaintext : e.seen.tls;
}
bool Either(const Evidence& e, Kind kind) {
  return First(e).kind == kind || Second(e).kind == kind;
}

Finding NotGrpc(const Evidence& e, const Reply& reply, const char* wrapping) {
  const bool http = reply.kind == Kind::kHttp1;
  const std::string what =
      StrCat(wrapping, http ? "HTTP/1" : "another protocol", " (\"", reply.text, "\")");
  return {Cause::kNotGrpc, StepOf(e), "answered with " + what,
          StrCat(e.where, " answered with ", what, ", which is not gRPC."),
          http ? "Dial the server's gRPC port or, if this is a front, turn HTTP/2 on in it."
               : "Check that this is the server's gRPC port."};
}

MaybeFinding TlsWithoutHttp2(const Evidence& e) {
  const Handshake& handshake = e.seen.handshake;
  if (handshake.inner.kind == Kind::kHttp1 || handshake.inner.kind == Kind::kOther) {
    // The server speaks something other than HTTP/2 inside TLS. But if gRPC rejected the server's
    // certificate, gRPC never got that far. Report nothing then, so that JudgeTls() reports the
    // certificate.
    if (Mentions(e.seen.grpc.text, {"verify failed", "peer certificate", "hostname verification"}))
      return std::nullopt;
    return NotGrpc(e, handshake.inner, "TLS around ");
  }
  if (!Mentions(handshake.error + e.seen.grpc.text, {"no application protocol"}))
    return std::nullopt;
  return Finding{Cause::kNotGrpc, "tls", "TLS without HTTP/2",
                 StrCat(e.where, " speaks TLS, but refuses HTTP/2 (ALPN h2), which gRPC needs."),
                 "Turn HTTP/2 on in that front, or dial the server's own port."};
}

// An HTTP/2 server sends its SETTINGS before it reads anything, so it greets even a client whose
// preface it then rejects.
MaybeFinding OpeningIsRejected(const Evidence& e) {
  if (e.seen.http2 != Http2Fault::kOpeningRejected || UsesTls(e) != e.seen.handshake.finished)
    return std::nullopt;
  if (IsMoreThanStopping(e.seen.goaway)) {
    const Http2Error error = DescribeHttp2Error(e.seen.goaway);
    return Finding{
        error.cause.value_or(Cause::kClosedByPeer), "http2", "answered with " + error.name,
        StrCat(e.where, " ends each connection at once, with ", error.name, "."), error.meaning};
  }
  if (MentionsProtocolError(e.seen.grpc.text)) return std::nullopt;
  return Finding{
      Cause::kClosedByPeer, "http2", "greeted, then hung up on our first bytes",
      StrCat(e.where, " greets in HTTP/2, and then hangs up on the client's first bytes."),
      "If a balancer in between adds the PROXY protocol, turn that off; otherwise the server may "
      "be stopping."};
}

MaybeFinding TookItUp(const Evidence& e) {
  return FirstOf({TlsWithoutHttp2, OpeningIsRejected}, e);
}

MaybeFinding TlsIsNotOffered(const Evidence& e) {
  if (!UsesTls(e) || !Either(e, Kind::kHttp2)) return std::nullopt;
  if (e.to.security == Security::kOpaque &&
      !Mentions(e.seen.grpc.text, {"ssl", "tls", "handshake"}))
    return std::nullopt;
  return Finding{Cause::kTlsNotOffered,
                 "tls",
                 "the server speaks plaintext",
                 StrCat(e.where, " speaks plaintext gRPC, but this client uses TLS."),
                 StrCat("Turn TLS on at the server, or ", e.to.vocabulary.HowToTurnTlsOff(), "."),
                 absl::InfiniteDuration()};
}

MaybeFinding TlsIsRequired(const Evidence& e) {
  if (UsesTls(e) || !Either(e, Kind::kTls)) return std::nullopt;
  // The peer may be a proxy that accepts both TLS and plaintext, but has no server behind it yet.
  // Such a proxy closes a plaintext connection at once, and a TLS connection only after the
  // handshake. So it seems to require TLS, but plaintext may work once the server is up.
  const Handshake& handshake = e.seen.handshake;
  const bool no_server =
      handshake.finished && handshake.inner.kind == Kind::kClosed && !handshake.wants_certificate;
  return Finding{Cause::kTlsRequired,
                 "http2",
                 "the server speaks TLS",
                 StrCat(e.where, " requires TLS, but this client uses plaintext."),
                 StrCat("To use TLS, ", e.to.vocabulary.HowToTurnTlsOn(), "."),
                 no_server ? absl::ZeroDuration() : absl::InfiniteDuration()};
}

MaybeFinding SpeaksAnotherProtocol(const Evidence& e) {
  for (const Reply* reply : {&First(e), &Second(e)}) {
    if (reply->kind == Kind::kHttp1 || reply->kind == Kind::kOther) return NotGrpc(e, *reply, "");
  }
  return std::nullopt;
}

// Whether the channel may use a protocol that redial's diagnostic socket did not try. If so, gRPC's
// own attempt to connect is better evidence than that socket.
bool SpeaksSomethingUntried(const Evidence& e) {
  if (!UsesTls(e) || e.seen.grpc.kind == Verdict::Kind::kNotAsked) return false;
  // If redial was built without OpenSSL, it cannot try TLS, although gRPC still can.
  if (e.seen.tls.kind == Kind::kNotAsked) return true;
  // A credentials object that the user supplied (kOpaque) may use a protocol other than TLS.
  return e.to.security == Security::kOpaque &&
         !(First(e).kind == Kind::kClosed && ShowsHangUp(e.seen.grpc));
}

MaybeFinding SaysNothing(const Evidence& e) {
  if (SpeaksSomethingUntried(e)) return std::nullopt;
  if (First(e).kind == Kind::kSilent) return Silent(e, StepOf(e));
  if (First(e).is_partial) {
    return Finding{Cause::kClosedByPeer, StepOf(e), "began to answer, then closed the connection",
                   StrCat(e.where, " begins to answer, and then closes the connection."),
                   "A firewall or a front on the path may cut it, or the server may be crashing."};
  }
  const bool tls_untried = !UsesTls(e) && Second(e).kind == Kind::kNotAsked;
  return Finding{
      Cause::kClosedByPeer, StepOf(e), "accepted the connection, then closed it",
      StrCat(e.where, " accepts connections and closes them without a word."),
      StrCat("It may be a port forward or balancer with no server behind it, a published port "
             "whose server listens on its container's loopback and not on 0.0.0.0, or ",
             tls_untried
                 ? "a server that requires TLS."
                 : "one that sends or expects the PROXY protocol, which gRPC does not speak.")};
}

}  // namespace

MaybeFinding JudgeProtocol(const Evidence& e) {
  if (First(e).kind == Kind::kNotAsked) return std::nullopt;
  if (First(e).kind == (UsesTls(e) ? Kind::kTls : Kind::kHttp2)) return TookItUp(e);
  return FirstOf(
      {TlsIsNotOffered, TlsWithoutHttp2, TlsIsRequired, SpeaksAnotherProtocol, SaysNothing}, e);
}

}  // namespace redial::internal
