#include "diagnosis/call_rules.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "diagnosis/finding.h"
#include "diagnosis/http2_errors.h"
#include "diagnosis/status.h"
#include "diagnosis/stock_text.h"
#include "options/arguments.h"
#include "route/text.h"

namespace redial::internal {
namespace {

using absl::StatusCode;
using absl::StrCat;
using Side = SizeLimit::Side;
using Why = std::optional<std::pair<Cause, std::string>>;

constexpr int kServing = 1;
constexpr int kServiceUnknown = 3;
constexpr size_t kUsualMetadataLimit = 8000;  // 8 KiB, less what gRPC adds
constexpr int kFirstReleaseToMarkOwnLimit = 1083;

Why Say(Cause cause, std::string hint) { return {{cause, std::move(hint)}}; }

bool SaysTimedOut(const std::string& text) {
  return Mentions(
      text, {"keepalive watchdog", "keepalive timeout", "ping timeout", "connection timed out"});
}

// ---- A front answers in the server's place

std::string HowToWait(const Plan& plan) {
  if (plan.settings.follow_health) return "";
  return " To have calls wait for it, set follow_health and health_service, or "
         "REDIAL_FOLLOW_HEALTH=on.";
}

// Envoy answers as a gRPC server would.
Why HasNoBackend(const Plan& plan, const FailedCall& call) {
  const int status = ReadHttpStatus(call.code, call.message);
  const bool is_envoys =
      call.code == StatusCode::kUnavailable && !absl::StrContains(call.message, ": no_backend: ") &&
      (call.message == "no healthy upstream" ||
       absl::StartsWith(call.message,
                        "upstream connect error or disconnect/reset before headers."));
  if (status != 502 && status != 503 && !is_envoys) return std::nullopt;
  return Say(Cause::kNoBackend,
             "A balancer, proxy or sidecar answered, because the server behind it does not. Start "
             "that server, or check how the front reaches it." +
                 HowToWait(plan));
}

Why FrontAnswers(const Plan& plan, const FailedCall& call) {
  const bool is_istios =
      call.code == StatusCode::kPermissionDenied && call.message == "RBAC: access denied";
  const int status = is_istios ? 403 : ReadHttpStatus(call.code, call.message);
  if (status == 0) return std::nullopt;
  if (status == 400 && plan.security != Security::kPlaintext) {
    return Say(Cause::kClientCertificateRequired,
               "A front rejected the call after the TLS handshake, as nginx does for a client "
               "certificate that is missing or that it does not trust. Set tls.cert_file and "
               "tls.key_file to one that it accepts; failing that, read its log.");
  }
  if (status == 401 || status == 403) {
    return Say(Cause::kPermissionDenied,
               "A front refused this client. Send a token that it accepts (call_credentials), or "
               "have it admit this client.");
  }
  if (status == 404) {
    return Say(
        Cause::kNoBackend,
        StrCat(
            "A front has no route for this call. Have it pass this service's paths, for the host ",
            Printable(plan.verified_name), ", to the server."));
  }
  if (status == 413) {
    return Say(Cause::kTooLarge,
               "The upload is too large for a front. The limit is the front's, not gRPC's, and "
               "counts a whole stream. Raise it (nginx: client_max_body_size).");
  }
  if (status == 431) {
    return Say(Cause::kTooLarge,
               "The metadata is too large for a front. Send less, or raise its limit on headers "
               "(nginx: large_client_header_buffers).");
  }
  if (status == 429) {
    return Say(
        Cause::kPermissionDenied,
        "A front limits how often this client may call. Call less often, or raise its limit.");
  }
  if (status == 408 || status == 504) {
    return Say(Cause::kTimedOut,
               "A front gave up waiting. If the call is a long one, raise the front's timeout "
               "(nginx: grpc_read_timeout). Otherwise the server behind it may be down." +
                   HowToWait(plan));
  }
  return Say(Cause::kNotGrpc,
             "A front or a web server answered in plain HTTP. Have it pass gRPC calls to the "
             "server, or dial the server's own port.");
}

Why StreamIsReset(const Plan& /*plan*/, const FailedCall& call) {
  const std::optional<uint32_t> code = ReadReset(call.code, call.message);
  if (!code) return std::nullopt;
  const Http2Error error = DescribeHttp2Error(*code);
  return Say(error.cause.value_or(Cause::kStreamReset),
             StrCat("The server, or a front before it, ended this call with ", error.name, ". ",
                    error.meaning));
}

// ---- Limits on size

Why MessageIsTooLarge(const Plan& plan, const FailedCall& call) {
  const std::optional<SizeLimit> found = ReadSizeLimit(call.code, call.message);
  if (!found || found->of == SizeLimit::Of::kMetadata) return std::nullopt;
  const bool sent = found->of == SizeLimit::Of::kSentMessage;
  const std::string way = sent ? "send" : "receive";
  const std::string argument = StrCat("grpc.max_", way, "_message_length");
  const int ours = FindArgument<int>(plan.driver.arguments, argument)
                       .value_or(sent ? plan.settings.max_send_message_bytes
                                      : plan.settings.max_receive_message_bytes);
  if (found->side == Side::kServer || (found->side == Side::kUnsaid && found->limit != ours)) {
    return Say(Cause::kTooLarge, StrCat("The limit of ", found->limit,
                                        " bytes is the server's, so no setting here helps. Raise ",
                                        argument, " on the server to at least ", found->size,
                                        ", or use a stream of smaller messages."));
  }
  return Say(
      Cause::kTooLarge,
      StrCat("This client has a limit of ", found->limit, " bytes. Raise ", argument, " or max_",
             way, "_message_bytes to at least ", found->size, ".",
             found->side == Side::kUnsaid ? " If the server has the same limit, raise it there too."
                                          : ""));
}

Why MetadataIsTooLarge(const Plan& plan, const FailedCall& call) {
  const std::optional<SizeLimit> found = ReadSizeLimit(call.code, call.message);
  if (!found) return std::nullopt;
  Side side = found->side;
  if (side == Side::kUnsaid && (call.metadata_bytes > kUsualMetadataLimit ||
                                plan.driver.grpc_release >= kFirstReleaseToMarkOwnLimit))
    side = Side::kServer;
  if (side == Side::kServer) {
    return Say(Cause::kTooLarge,
               "This call's metadata is over the server's limit. Send less, or raise "
               "grpc.max_metadata_size on the server.");
  }
  return Say(
      Cause::kTooLarge,
      StrCat("The server's metadata or error message is over this client's limit",
             side == Side::kClient ? ". Raise grpc.max_metadata_size here."
             : call.has_credentials
                 ? ", unless this call's token is over the server's. Raise grpc.max_metadata_size "
                   "on that side."
                 : ", unless the server has lowered its own. Raise grpc.max_metadata_size here."));
}

// ---- The call never left

Why CredentialsAreStuck(const Plan& /*plan*/, const FailedCall& call) {
  if (call.code != StatusCode::kDeadlineExceeded || !call.awaits_credentials) return std::nullopt;
  return Say(Cause::kCredentialsStuck,
             "The connection is up, but this call's credentials were still being fetched, so it "
             "never reached the server. Check the token plugin, and the service that it asks.");
}

// ---- The connection is lost

Why PeerIsDead(const Plan& plan, const FailedCall& call) {
  if (!call.loss || !call.loss->peer_is_dead) return std::nullopt;
  return Say(Cause::kTimedOut,
             StrCat("The server's machine has not answered for ",
                    absl::FormatDuration(plan.settings.dead_peer_timeout),
                    " (dead_peer_timeout) while this call was under way, so it or the network to "
                    "it is down. The call may have reached the server."));
}

Why PingIsUnanswered(const Plan& /*plan*/, const FailedCall& call) {
  if (!call.loss || !SaysTimedOut(call.message)) return std::nullopt;
  if (call.loss->traffic == Traffic::kNone) {
    return Say(Cause::kTimedOut,
               "The connection went silent while this call was under way. The call may have "
               "reached the server.");
  }
  return Say(Cause::kTimedOut,
             StrCat(call.loss->traffic == Traffic::kUpload
                        ? "This client's keepalive ping was queued behind its own upload, which "
                          "the server was still taking,"
                        : "The answer to this client's keepalive ping was queued behind a "
                          "download, which the server was still sending,",
                    " and so ran out of time. Lengthen keepalive.timeout "
                    "(grpc.keepalive_timeout_ms and grpc.http2.ping_timeout_ms), or turn "
                    "keepalive off."));
}

Why PingsAreTooMany(const Plan& /*plan*/, const FailedCall& call) {
  if (!call.loss || !Mentions(call.message + call.debug, {"too many pings"})) return std::nullopt;
  return Say(
      Cause::kClosedByPeer,
      "The server closed the connection because it objects to this client's keepalive pings. "
      "Lengthen keepalive.interval and turn while_idle off, or have the server permit them.");
}

Why PeerGoesAway(const Plan& /*plan*/, const FailedCall& call) {
  const uint32_t code = call.loss ? FindGoaway(call.message + call.debug).value_or(0) : 0;
  if (!IsMoreThanStopping(code)) return std::nullopt;
  const Http2Error error = DescribeHttp2Error(code);
  return Say(error.cause.value_or(Cause::kClosedByPeer),
             StrCat("The server, or a front before it, ended the connection with ", error.name,
                    " while this call was under way. ", error.meaning));
}

Why ConnectionBroke(const Plan& plan, const FailedCall& call) {
  if (!call.loss) return std::nullopt;
  const std::optional<Keepalive>& keepalive = plan.settings.keepalive;
  const bool pings_eagerly =
      keepalive && (keepalive->while_idle || keepalive->interval < Keepalive{}.interval);
  return Say(
      Cause::kClosedByPeer,
      StrCat("The connection broke while this call was under way, so the call may have reached the "
             "server.",
             pings_eagerly
                 ? " If the server did not stop, it may object to keepalive pings this frequent."
                 : ""));
}

}  // namespace

// Frameworks look for gRPC's own words to tell a certificate fault from an outage.
std::string DescribeWait(const Diagnosis& why) {
  const bool in_handshake =
      why.cause && why.cause != Cause::kTlsRequired && Name(*why.cause).substr(0, 4) == "tls_";
  return Summarize(why) + (in_handshake ? " (TLS handshake failed)" : "");
}

std::optional<BreakText> ReadBreak(const Plan& plan, const FailedCall& call) {
  if (call.message == kStreamRemoved && call.code == StatusCode::kUnavailable)
    return BreakText::kGoaway;
  if (!IsTextOfBreak(call.code, call.message)) return std::nullopt;
  if (Mentions(call.message, {"goaway"})) return BreakText::kGoaway;
  // A server's gRPC sends this between its GOAWAY and closing the socket. If this client sends no
  // keepalive pings, it may as well be the application's text.
  if (Mentions(call.message, {"too many pings"}) && PingTimeout(plan) != absl::InfiniteDuration())
    return BreakText::kGoaway;
  return SaysTimedOut(call.message) ? BreakText::kTimeout : BreakText::kHangUp;
}

std::optional<Diagnosis> ExplainFailedCall(const Plan& plan, const FailedCall& call) {
  for (const auto rule : {HasNoBackend, FrontAnswers, StreamIsReset, MessageIsTooLarge,
                          MetadataIsTooLarge, CredentialsAreStuck, PeerIsDead, PingsAreTooMany,
                          PingIsUnanswered, PeerGoesAway, ConnectionBroke}) {
    const Why found = rule(plan, call);
    if (!found) continue;
    Diagnosis why;
    why.target = plan.target.text;
    std::tie(why.cause, why.hint) = *found;
    return why;
  }
  return std::nullopt;
}

std::string AppendCause(const std::string& message, const Diagnosis& why) {
  return StrCat(message, " (", Summarize(why), ")");
}

Health InterpretHealth(const Plan& plan, StatusCode code, const std::string& message, int answer) {
  using Kind = Health::Kind;
  const int http_status = ReadHttpStatus(code, message);
  if (code == StatusCode::kOk && answer == kServing) return {Kind::kServing, ""};
  if (code == StatusCode::kNotFound || (code == StatusCode::kOk && answer == kServiceUnknown))
    return {Kind::kNoSuchService, ""};
  if (code == StatusCode::kOk) return {Kind::kNotServing, ""};
  if (code == StatusCode::kUnimplemented && http_status == 0) return {Kind::kNoHealthService, ""};
  if (code == StatusCode::kDeadlineExceeded) return {Kind::kSilent, ""};
  const bool denied = code == StatusCode::kUnauthenticated || code == StatusCode::kPermissionDenied;
  // The connection ended just before the call, and gRPC's own dial was refused.
  const bool refused = Mentions(message, {"grpc socket mutator"});
  return {denied ? Kind::kDenied : Kind::kFailed,
          StrCat(absl::StatusCodeToString(code), ": ",
                 refused ? "Connection closed" : plan.Scrub(message)),
          http_status, ReadReset(code, message)};
}

}  // namespace redial::internal
