#include "diagnosis/call_rules.h"

#include <array>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "diagnosis/cause.h"
#include "diagnosis/finding.h"
#include "diagnosis/front_faults.h"
#include "diagnosis/http2_errors.h"
#include "diagnosis/json.h"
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

// gRPC's usual limit on a call's metadata is 8 KiB. This is roughly what remains for the program's
// own metadata after the headers that gRPC adds.
constexpr size_t kUsualMetadataLimit = 8000;
constexpr int kFirstReleaseToMarkOwnLimit = 1083;

Why Say(Cause cause, std::string hint) { return {{cause, std::move(hint)}}; }

// Whether redial has already added a cause to the status `message`. AppendCause() adds
// " (target: cause: hint)", so this looks for the name of a cause between ": " separators. Such a
// message can come from a server that is a gateway and itself uses redial: when the gateway's call
// to its backend fails, the gateway relays that status to this client.
bool HasCauseAppended(const std::string& message) {
  const std::vector<absl::string_view> parts = absl::StrSplit(message, ": ");
  return std::any_of(parts.begin(), parts.end(), [](absl::string_view part) {
    return CauseNamed({part.data(), part.size()}).has_value();
  });
}

bool SaysTimedOut(const std::string& text) {
  return Mentions(
      text, {"keepalive watchdog", "keepalive timeout", "ping timeout", "connection timed out"});
}

// ---- A front (a proxy, load balancer or sidecar) answers in the server's place

std::string HowToWait(const Plan& plan) {
  if (plan.settings.follow_health) return "";
  return StrCat(" To have calls wait for it, ", plan.vocabulary.HowToFollowHealth(), ".");
}

// Whether Envoy wrote the status. Envoy answers with a gRPC status, as a server would, so only the
// text identifies it.
bool IsEnvoysText(const FailedCall& call) {
  if (call.code != StatusCode::kUnavailable) return false;
  if (call.message == "no healthy upstream") return true;
  return absl::StartsWith(call.message,
                          "upstream connect error or disconnect/reset before headers.") &&
         !HasCauseAppended(call.message);
}

Why FrontCannotPassTheCall(const Plan& plan, const FailedCall& call) {
  const std::optional<FrontFault> fault = ReadFrontFault(ReadHttpStatus(call.code, call.message),
                                                         IsEnvoysText(call) ? call.message : "");
  if (!fault) return std::nullopt;
  return Say(fault->cause,
             StrCat("A balancer, proxy or sidecar ", fault->meaning, ". ", fault->remedy,
                    fault->cause == Cause::kNoBackend ? HowToWait(plan) : ""));
}

Why TrailersAreLost(const Plan& /*plan*/, const FailedCall& call) {
  if (!IsTextOfMissingTrailers(call.code, call.message)) return std::nullopt;
  const FrontFault fault = DescribeLostTrailers();
  return Say(fault.cause, StrCat("The answer ended without a status, so a front ", fault.meaning,
                                 ". ", fault.remedy));
}

Why FrontAnswers(const Plan& plan, const FailedCall& call) {
  const bool is_istios =
      call.code == StatusCode::kPermissionDenied && call.message == "RBAC: access denied";
  const int status = is_istios ? 403 : ReadHttpStatus(call.code, call.message);
  if (status == 0) return std::nullopt;
  if (status == 400 && plan.security != Security::kPlaintext) {
    return Say(Cause::kUnknown,
               "A front rejected the call. nginx does that for a client certificate that is "
               "missing or not trusted, and for a host name or a header that it objects to. "
               "`redial check` shows whether it asks for a certificate.");
  }
  if (status == 401 || status == 403) {
    return Say(Cause::kPermissionDenied,
               StrCat("A front refused this client. Send a token that it accepts (",
                      plan.vocabulary.token(),
                      "), or "
                      "have it admit this client."));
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
  if (IsResetWithoutCode(call.code, call.message)) {
    return Say(Cause::kStreamReset,
               "The server, or a front before it, reset this call. A front does that when its idle "
               "or request timeout passes: raise that timeout, or read its log.");
  }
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
  const bool has_options = plan.vocabulary.interface != Interface::kVariablesOnly;
  return Say(
      Cause::kTooLarge,
      StrCat("This client has a limit of ", found->limit, " bytes. Raise ", argument,
             has_options ? StrCat(" or max_", way, "_message_bytes") : "", " to at least ",
             found->size, ".",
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

// ---- The call was never sent

Why CredentialsAreStuck(const Plan& /*plan*/, const FailedCall& call) {
  if (call.code != StatusCode::kDeadlineExceeded || !call.awaits_credentials) return std::nullopt;
  return Say(Cause::kCredentialsStuck,
             "The connection is up, but this call's credentials were still being fetched, so it "
             "never reached the server. Check the token plugin, and the service that it asks.");
}

// ---- gRPC, at either end, has refused the call

struct StockRefusal {
  StatusCode code;
  const char* text;
  Cause cause;
  const char* hint;
};

constexpr const char* kServerIsFull =
    "The server's gRPC has as many calls as it may take, so its application never saw this one. "
    "Call again later, or raise the server's limit or its number of threads.";

constexpr std::array<StockRefusal, 6> kStockRefusals = {{
    {StatusCode::kUnauthenticated,
     "Established channel does not have a sufficient security level to transfer call credential.",
     Cause::kMisconfigured,
     "This call has a token, and gRPC sends none on a channel without TLS. Open the channel with "
     "TLS, or leave the call's credentials out."},
    {StatusCode::kUnauthenticated, "Incompatible credentials set on channel and call.",
     Cause::kMisconfigured,
     "gRPC could not combine this call's credentials with the channel's. Give only one of them."},
    {StatusCode::kUnavailable, "Illegal metadata", Cause::kMisconfigured,
     "A credentials plugin has given gRPC a header that it cannot send. A name must be in lower "
     "case, and a value printable ASCII: look for a line end after the token."},
    {StatusCode::kResourceExhausted, "Too many pending requests for this server",
     Cause::kOutOfResources, kServerIsFull},
    {StatusCode::kResourceExhausted, "Concurrent RPC limit exceeded!", Cause::kOutOfResources,
     kServerIsFull},
    {StatusCode::kResourceExhausted, "Server Threadpool Exhausted", Cause::kOutOfResources,
     kServerIsFull},
}};

Why GrpcRefuses(const Plan& /*plan*/, const FailedCall& call) {
  for (const StockRefusal& refusal : kStockRefusals) {
    if (call.code == refusal.code && call.message == refusal.text)
      return Say(refusal.cause, refusal.hint);
  }
  return std::nullopt;
}

Why CompressionIsOff(const Plan& /*plan*/, const FailedCall& call) {
  if (call.code != StatusCode::kUnimplemented ||
      !absl::StartsWith(call.message, "Compression algorithm '") ||
      !absl::EndsWith(call.message, "' is disabled."))
    return std::nullopt;
  return Say(Cause::kMisconfigured,
             "One end compresses in a way that the other has turned off. Leave the compression "
             "out, or allow it in grpc.compression_enabled_algorithms_bitset.");
}

// ---- The connection is lost

Why GrpcClosedTheConnection(const Plan& /*plan*/, const FailedCall& call) {
  if (!IsTextOfBreak(call.code, call.message) || !MentionsProtocolError(call.message))
    return std::nullopt;
  return Say(Cause::kUnknown,
             StrCat("gRPC closed the connection, because what it received was not valid HTTP/2. ",
                    kLookForAFilter, " The call may have reached the server."));
}

Why PeerIsDead(const Plan& plan, const FailedCall& call) {
  if (!call.loss || !call.loss->peer_is_dead) return std::nullopt;
  return Say(Cause::kTimedOut, StrCat("The server's machine has not answered for ",
                                      absl::FormatDuration(plan.settings.dead_peer_timeout), " (",
                                      plan.vocabulary.dead_peer_timeout(),
                                      ") while this call was under way, so it or the network to "
                                      "it is down. The call may have reached the server."));
}

Why PingIsUnanswered(const Plan& plan, const FailedCall& call) {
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
                    " and so ran out of time. Lengthen ", plan.vocabulary.keepalive_timeout(),
                    ", or turn keepalive off."));
}

Why PingsAreTooMany(const Plan& plan, const FailedCall& call) {
  if (!call.loss || !Mentions(call.message + call.debug, {"too many pings"})) return std::nullopt;
  return Say(
      Cause::kClosedByPeer,
      StrCat(
          "The server closed the connection because it objects to this client's keepalive pings. "
          "Lengthen ",
          plan.vocabulary.keepalive_interval(),
          " and send none while idle, or have the server permit them."));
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

// Frameworks search the message for gRPC's own words, "TLS handshake failed", to tell a certificate
// fault from an outage. So those words are appended.
std::string DescribeWait(const Diagnosis& why) {
  const bool in_handshake =
      why.cause && why.cause != Cause::kTlsRequired && Name(*why.cause).substr(0, 4) == "tls_";
  return Summarize(why) + (in_handshake ? " (TLS handshake failed)" : "");
}

std::optional<BreakText> ReadBreak(const Plan& plan, const FailedCall& call) {
  if (call.message == kStreamRemoved && call.code == StatusCode::kUnavailable)
    return BreakText::kGoaway;
  if (!IsTextOfBreak(call.code, call.message)) return std::nullopt;
  // After a GOAWAY, gRPC's upcoming HTTP/2 implementation (the ph2_client experiment) fails the
  // calls that were left behind with the message "Orphaned".
  if (Mentions(call.message, {"goaway", "orphaned"})) return BreakText::kGoaway;
  // A gRPC server that objects to keepalive pings sends a GOAWAY, fails the calls with "too many
  // pings", and then closes the socket. Treat that message as a GOAWAY only if this client sends
  // keepalive pings. Otherwise the server's application could just as well have written it.
  if (Mentions(call.message, {"too many pings"}) && PingTimeout(plan) != absl::InfiniteDuration())
    return BreakText::kGoaway;
  return SaysTimedOut(call.message) ? BreakText::kTimeout : BreakText::kHangUp;
}

std::optional<Diagnosis> ExplainFailedCall(const Plan& plan, const FailedCall& call) {
  for (const auto rule : {FrontCannotPassTheCall, FrontAnswers, TrailersAreLost, StreamIsReset,
                          MessageIsTooLarge, MetadataIsTooLarge, CredentialsAreStuck, GrpcRefuses,
                          CompressionIsOff, GrpcClosedTheConnection, PeerIsDead, PingsAreTooMany,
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

const char* GuessWhyCancelled(const FailedCall& call) {
  const bool is_stock = call.message.empty() || absl::EqualsIgnoreCase(call.message, "cancelled");
  if (call.code != StatusCode::kCancelled || !is_stock || call.may_be_cancelled_here)
    return nullptr;
  return "A call has ended CANCELLED, though this program did not cancel it. A server's gRPC does "
         "that to the calls in its queue when it stops, or when they have waited too long. The "
         "server's application may do the same.";
}

std::string DescribeUnusableChannel(const Plan& plan, const std::string& grpcs_reason) {
  const std::string config = FindArgument<std::string>(plan.driver.arguments, "grpc.service_config")
                                 .value_or(plan.settings.service_config);
  std::string text = StrCat("gRPC cannot make a channel to target \"", plan.target.text, "\"");
  if (config.empty()) {
    text += " with these credentials and channel arguments";
  } else {
    absl::StrAppend(&text, " with service_config \"", Printable(config, 100), "\"");
  }
  absl::StrAppend(&text, ": ", plan.Scrub(grpcs_reason));
  if (!config.empty() && !Json::accept(config))
    text += "; the config must be JSON text, not a file's name or a printed dict";
  return text;
}

}  // namespace redial::internal
