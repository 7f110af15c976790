// Rules for the answer to a health call, which may come from a front (a proxy, load balancer or
// sidecar) and not from the server.
#include <absl/strings/str_cat.h>

#include "diagnosis/finding.h"
#include "diagnosis/front_faults.h"
#include "diagnosis/http2_errors.h"
#include "route/text.h"

namespace redial::internal {
namespace {

using absl::StrCat;

std::string Service(const Evidence& e) {
  const std::string name = Printable(e.to.health_service.value_or(""));
  return name.empty() ? "the server" : StrCat("service \"", name, "\"");
}

std::string Said(const Evidence& e) {
  const Health& health = e.seen.health;
  return health.http_status != 0 ? StrCat("HTTP ", health.http_status)
                                 : StrCat("\"", health.text, "\"");
}

MaybeFinding FrontCannotPassTheCall(const Evidence& e) {
  const Health& health = e.seen.health;
  // A health check is quick, so a proxy's timeout (HTTP 504) does not mean a slow call. Treat it
  // like HTTP 502: the proxy could not reach the server.
  const int status = health.http_status == 504 ? 502 : health.http_status;
  const std::optional<FrontFault> fault = ReadFrontFault(status, health.text);
  if (!fault) return std::nullopt;
  return Finding{fault->cause, "health", "answered " + Said(e),
                 StrCat("A balancer or proxy at ", e.where, " answers with ", Said(e), ": it ",
                        fault->meaning, "."),
                 fault->remedy};
}

MaybeFinding TrailersAreLost(const Evidence& e) {
  if (!e.seen.health.lacks_trailers) return std::nullopt;
  const FrontFault fault = DescribeLostTrailers();
  return Finding{
      fault.cause, "health", "answered without a status",
      StrCat(e.where, " answers the health call without a status, so a front ", fault.meaning, "."),
      fault.remedy};
}

MaybeFinding ConnectionIsDropped(const Evidence& e) {
  if (e.seen.health.kind != Health::Kind::kFailed) return std::nullopt;
  if (MentionsProtocolError(e.seen.health.text)) return GrpcRejectedThePeer(e, "health");
  if (e.seen.http2 == Http2Fault::kOpeningRejected) return JudgeProtocol(e);
  if (!MentionsHangUp(e.seen.health.text)) return std::nullopt;
  return Finding{
      Cause::kClosedByPeer, "health", "closed the connection",
      StrCat(e.where, " connects, and then hangs up on a call."),
      "The server may be stopping, or a balancer in between may add the PROXY protocol."};
}

MaybeFinding CallIsReset(const Evidence& e) {
  if (!e.seen.health.reset) return std::nullopt;
  const Http2Error error = DescribeHttp2Error(*e.seen.health.reset);
  return Finding{error.cause.value_or(Cause::kStreamReset), "health", "answered with " + error.name,
                 StrCat(e.where, " ends the health call with ", error.name, "."), error.meaning};
}

MaybeFinding FrontHasNoRoute(const Evidence& e) {
  if (e.seen.health.http_status != 404) return std::nullopt;
  return Finding{
      Cause::kNoBackend, "health", "answered HTTP 404",
      StrCat("A balancer or proxy at ", e.where,
             " answers the health call with HTTP 404, so it has no route for it."),
      StrCat("Have it pass /grpc.health.v1.Health/ and your service's paths, for the host ",
             Printable(e.to.verified_name), ", to the server behind it.")};
}

MaybeFinding ClientIsRefused(const Evidence& e) {
  if (e.seen.health.kind != Health::Kind::kDenied) return std::nullopt;
  return Finding{Cause::kPermissionDenied, "health", "answered " + Said(e),
                 StrCat(e.where, " refuses this client's health call with ", Said(e), "."),
                 StrCat("Send a token that it accepts (", e.to.vocabulary.token(),
                        "), or have it admit this client.")};
}

// nginx completes the handshake, and rejects a missing or bad certificate with HTTP 400. It uses
// that status for other faults too, so this rule also requires that it asked for a client
// certificate in redial's own diagnostic handshake.
MaybeFinding FrontWantsACertificate(const Evidence& e) {
  if (e.seen.health.http_status != 400 || !e.seen.handshake.wants_certificate) return std::nullopt;
  return Finding{
      Cause::kClientCertificateRequired, "health", "answered HTTP 400",
      StrCat(e.where,
             " asks for a client certificate, and then answers the health call with HTTP 400."),
      StrCat("Put one that is in date and that it trusts in ", e.to.vocabulary.client_certificate(),
             ".")};
}

MaybeFinding FrontRejectsTheRequest(const Evidence& e) {
  if (e.seen.health.http_status != 400 || e.to.security == Security::kPlaintext)
    return std::nullopt;
  return Finding{Cause::kUnknown, "health", "answered HTTP 400",
                 StrCat(e.where, " answers the health call with HTTP 400."),
                 StrCat("A front does that for a host name or a header that it objects to",
                        e.seen.handshake.finished ? "" : ", or for a missing client certificate",
                        ": read its log.")};
}

MaybeFinding FrontAnswersAsAWebServer(const Evidence& e) {
  if (e.seen.health.http_status == 0) return std::nullopt;
  return Finding{
      Cause::kNotGrpc, "health", "answered " + Said(e),
      StrCat(e.where, " answers the health call with ", Said(e), ", as a web server would."),
      "Have that front pass gRPC calls from this client to the server, or dial the server's own "
      "port."};
}

MaybeFinding CheckIsSilent(const Evidence& e) {
  if (e.seen.health.kind != Health::Kind::kSilent) return std::nullopt;
  return Finding{
      Cause::kTimedOut, "health", "no answer",
      StrCat(e.where, " is connected but does not answer the health check for ", Service(e), "."),
      "All of its threads may be busy, or a front may be waiting for a server that is down."};
}

MaybeFinding IsNotServing(const Evidence& e) {
  if (e.seen.health.kind != Health::Kind::kNotServing) return std::nullopt;
  return Finding{
      Cause::kNotServing, "health", "not serving",
      StrCat("The health check at ", e.where, " says that ", Service(e), " is not serving."),
      "Wait for it to start, or read the server's log."};
}

MaybeFinding ServiceIsUnknown(const Evidence& e) {
  if (e.seen.health.kind != Health::Kind::kNoSuchService) return std::nullopt;
  return Finding{Cause::kNotServing, "health", "no such service",
                 StrCat("The health check at ", e.where, " does not know ", Service(e), "."),
                 "Check the name, or wait for the server to register it."};
}

MaybeFinding IsUnavailable(const Evidence& e) {
  if (!Mentions(e.seen.health.text, {"unavailable:"})) return std::nullopt;
  return Finding{Cause::kNotServing, "health", "answered " + Said(e),
                 StrCat("The health check at ", e.where, " fails with ", Said(e), "."),
                 "The server may be starting or stopping, or behind a front that has lost it."};
}

MaybeFinding JudgeAnswer(const Evidence& e) {
  if (e.seen.health.kind == Health::Kind::kNotAsked || e.seen.health.passes()) return std::nullopt;
  return FirstOf({FrontCannotPassTheCall, TrailersAreLost, CallIsReset, ConnectionIsDropped,
                  FrontHasNoRoute, ClientIsRefused, FrontWantsACertificate, FrontRejectsTheRequest,
                  FrontAnswersAsAWebServer, CheckIsSilent, IsNotServing, ServiceIsUnknown,
                  IsUnavailable},
                 e)
      .value_or(Unknown(e, "health", "the health check failed with " + e.seen.health.text));
}

}  // namespace

// If the user did not ask for health checks, a failed health call proves little: a good server may
// want a token, or route only its own paths. Then only an answer that would stop every call counts
// as a failure.
MaybeFinding JudgeHealth(const Evidence& e) {
  const Health& health = e.seen.health;
  const bool stops_all = (health.reset && DescribeHttp2Error(*health.reset).cause) ||
                         (health.http_status == 400 && e.seen.handshake.wants_certificate);
  return e.to.health_service || stops_all
             ? JudgeAnswer(e)
             : FirstOf({FrontCannotPassTheCall, TrailersAreLost, ConnectionIsDropped}, e);
}

std::string Warn(const Evidence& e) {
  if (e.seen.http2 == Http2Fault::kLargeFrameLost) {
    return StrCat(e.where,
                  " answers small packets but not a large one, so large messages may hang. The "
                  "path may drop them: try a lower MTU on this interface.");
  }
  if (const MaybeFinding finding = JudgeAnswer(e))
    return StrCat(finding->problem, " Your own calls may still work.");
  if (e.seen.health.is_envoys_own) {
    return StrCat("Envoy at ", e.where,
                  " answered the health call itself, as it does for a path with no route. So "
                  "neither the route for your calls nor the server behind it was checked.");
  }
  if (e.seen.health.kind == Health::Kind::kNoHealthService &&
      !e.to.health_service.value_or("").empty()) {
    return StrCat(e.where, " has no health service, so ", Service(e),
                  " could not be checked. It may be another server.");
  }
  return "";
}

}  // namespace redial::internal
