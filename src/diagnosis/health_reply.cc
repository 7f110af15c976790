#include "diagnosis/health_reply.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "diagnosis/call_rules.h"
#include "diagnosis/finding.h"
#include "diagnosis/stock_text.h"

namespace redial::internal {
namespace {

// Values of grpc.health.v1's ServingStatus.
constexpr int kServing = 1;
constexpr int kServiceUnknown = 3;

// Whether Envoy wrote the status itself. Envoy adds x-envoy-upstream-service-time only to an answer
// that has come from a server.
bool IsWrittenByEnvoy(const HealthReply& reply) {
  const auto server = reply.trailers.find("server");
  return reply.message.empty() && server != reply.trailers.end() &&
         absl::StrContains(server->second, "envoy") &&
         reply.trailers.count("x-envoy-upstream-service-time") == 0;
}

// Whether the response ended without trailers. An old gRPC reports missing trailers only as "Stream
// removed", and uses the same message for some broken connections. A connection seldom breaks
// between a health call's response and its status. So if the response message arrived, "Stream
// removed" is taken to mean that the trailers are missing.
bool LacksTrailers(const HealthReply& reply) {
  return IsTextOfMissingTrailers(reply.code, reply.message) ||
         (reply.serving_status && reply.code == absl::StatusCode::kUnknown &&
          reply.message == "Stream removed");
}

// Whether the call failed because redial's socket mutator refused gRPC's dial, as happens if the
// connection ended just before the call. gRPC's message then says nothing about the server.
bool IsRedialsRefusal(const HealthReply& reply) {
  return Mentions(reply.message, {"grpc socket mutator"});
}

// Whether gRPC in this process has written the status, for a connection that failed or broke.
bool IsFromOwnTransport(const HealthReply& reply) {
  return IsTextOfBreak(reply.code, reply.message) || MentionsProtocolError(reply.message) ||
         absl::StartsWith(reply.message, kGrpcFoundNoConnection);
}

std::string QuoteFailure(const Destination& to, const HealthReply& reply) {
  if (IsRedialsRefusal(reply)) return "the connection ended before the call";
  if (!IsFromOwnTransport(reply)) return to.QuoteStatus(reply.code, reply.message);
  return absl::StrCat(absl::StatusCodeToString(reply.code), ": ", to.Scrub(reply.message));
}

}  // namespace

std::string HideValues(const std::vector<Header>& headers, absl::StatusCode code,
                       const std::string& message) {
  // Leave the messages that gRPC itself writes as they are. A short header value could match part
  // of one by chance.
  if (ReadHttpStatus(code, message) != 0 || ReadReset(code, message)) return message;
  std::vector<std::pair<std::string, std::string>> hidden;
  for (const Header& header : headers) {
    hidden.emplace_back(header.value, "***");
    hidden.emplace_back(header.value.substr(header.value.rfind(' ') + 1), "***");
  }
  return absl::StrReplaceAll(message, hidden);
}

Health ReadHealthReply(const Destination& to, const HealthReply& reply) {
  using absl::StatusCode;
  using Kind = Health::Kind;
  if (reply.code == StatusCode::kOk) {
    if (reply.serving_status == kServing) return {Kind::kServing, ""};
    return {reply.serving_status == kServiceUnknown ? Kind::kNoSuchService : Kind::kNotServing, ""};
  }
  if (reply.code == StatusCode::kNotFound) return {Kind::kNoSuchService, ""};
  if (reply.code == StatusCode::kDeadlineExceeded) return {Kind::kSilent, ""};
  Health health;
  health.http_status = ReadHttpStatus(reply.code, reply.message);
  if (reply.code == StatusCode::kUnimplemented && health.http_status == 0) {
    health.kind = Kind::kNoHealthService;
    health.is_envoys_own = IsWrittenByEnvoy(reply);
    return health;
  }
  const bool is_denied =
      reply.code == StatusCode::kUnauthenticated || reply.code == StatusCode::kPermissionDenied;
  health.kind = is_denied ? Kind::kDenied : Kind::kFailed;
  health.text = QuoteFailure(to, reply);
  health.reset = ReadReset(reply.code, reply.message);
  health.lacks_trailers = LacksTrailers(reply);
  return health;
}

void NoteProbeCall(const Destination& to, const HealthReply& reply, bool is_connected,
                   AddressObservation& seen) {
  const Health health = ReadHealthReply(to, reply);
  const bool had_connected = is_connected || seen.grpc.kind == Verdict::Kind::kConnected;
  if (health.kind == Health::Kind::kSilent && !had_connected) {
    seen.grpc = {Verdict::Kind::kSilent, ""};
    return;
  }
  // Decide whether gRPC managed to connect. The channel's state alone cannot tell, because a server
  // may answer and then end the connection.
  const bool is_answer = health.kind != Health::Kind::kFailed || health.http_status != 0 ||
                         health.reset || health.lacks_trailers;
  if (is_connected || is_answer || (had_connected && !IsFromOwnTransport(reply))) {
    seen.grpc = {Verdict::Kind::kConnected, ""};
    seen.health = health;
    return;
  }
  seen.grpc = {Verdict::Kind::kFailed, IsRedialsRefusal(reply) ? "" : to.Scrub(reply.message)};
  seen.health = {};
}

}  // namespace redial::internal
