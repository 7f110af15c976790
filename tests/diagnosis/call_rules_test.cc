#include "diagnosis/call_rules.h"

#include "support/testing.h"

namespace redial::test {
namespace {

using absl::StatusCode;
using internal::FailedCall;
using internal::Loss;
using internal::Traffic;

#define ENVOY "upstream connect error or disconnect/reset before headers. reset reason: "

// The cause and the hint, or nothing.
std::string Explained(const FailedCall& call, const char* target = "https://hub.test:80",
                      int release = 1051) {
  internal::DriverFacts facts;
  facts.grpc_release = release;
  facts.arguments["grpc.max_receive_message_length"] = 1000;
  const auto why = ExplainFailedCall(*internal::MakePlan(target, {}, facts).value(), call);
  return why ? std::string(Name(*why->cause)) + ": " + why->hint : "";
}

FailedCall With(StatusCode code, const char* message, std::optional<Loss> loss = std::nullopt) {
  FailedCall call;
  call.code = code;
  call.message = message;
  call.loss = loss;
  return call;
}

TEST(CallRules, ExplainEachStockText) {
  constexpr StatusCode kExhausted = StatusCode::kResourceExhausted;
  for (const auto& [code, message, expected] :
       std::vector<std::tuple<StatusCode, const char*, const char*>>{
           {StatusCode::kUnavailable, "Received http2 header with status: 503",
            "^no_backend.*Either.*rate of calls.*options.follow_health"},
           {StatusCode::kUnavailable, "no healthy upstream", "^no_backend.*follow_health"},
           {StatusCode::kUnavailable, "Received http2 header with status: 504",
            "^timed_out.*front's timeout"},
           {StatusCode::kUnimplemented, "Received http2 header with status: 404",
            "^no_backend.*no route.*hub.test"},
           {StatusCode::kPermissionDenied, "Received http2 header with status: 403",
            "^permission_denied"},
           {StatusCode::kInternal, "Received http2 header with status: 400",
            "^unknown.*client certificate.*header"},
           {StatusCode::kUnavailable, ENVOY "connection failure", "^no_backend.*Start that server"},
           {StatusCode::kUnavailable, ENVOY "protocol error", "^not_grpc.*appProtocol"},
           {StatusCode::kUnavailable, ENVOY "overflow", "^permission_denied.*circuit breaker"},
           {StatusCode::kUnavailable, ENVOY "connection termination", "^closed_by_peer"},
           {StatusCode::kUnavailable, ENVOY "a new reason", "^unknown.*front's log"},
           {StatusCode::kInternal, "Reset stream frame received.", "^stream_reset"},
           {StatusCode::kUnknown, "Stream removed (Data frame with END_STREAM flag received)",
            "^not_grpc.*trailers"},
           {StatusCode::kUnavailable,
            "Stream removed (Failed parsing HTTP/2 (Received unexpected settings ack))",
            "^unknown: gRPC closed the connection"},
           {kExhausted, "Concurrent RPC limit exceeded!", "^out_of_resources.*server's gRPC"},
           {StatusCode::kUnknown, "Received http2 header with status: 413", "^too_large.*front"},
           {StatusCode::kUnknown, "Received http2 header with status: 302", "^not_grpc"},
           {StatusCode::kInternal, "Received RST_STREAM with error code 2",
            "^stream_reset.*INTERNAL_ERROR.*idle timeout"},
           {StatusCode::kInternal,
            "Stream removed (RST_STREAM (Received RST_STREAM with error code 13))",
            "^not_grpc.*HTTP/1"},
           {StatusCode::kInternal, "Received RST_STREAM with error code 99",
            "^stream_reset.*not a standard"},
           {kExhausted, "Received message larger than max (5000 vs. 4000)",
            "is the server's.*max_receive_message_length.*5000"},
           {kExhausted, "SERVER: Received message larger than max (5000 vs. 1000)",
            "is the server's"},
           {kExhausted, "grpc: received message larger than max (5000 vs. 1000)",
            "is the server's"},
           {kExhausted, "Received message larger than max (5000 vs. 1000)",
            "This client.*raise it there too"},
           {kExhausted, "Stream removed (CLIENT: Received message larger than max (5000 vs. 1000))",
            "This client.*5000\\.$"},
           {kExhausted, "Sent message larger than max (5000 vs. 9)",
            "is the server's.*max_send_message_length"},
           {kExhausted, "received initial metadata size exceeds limit",
            "over this client's limit"}}) {
    EXPECT_THAT(Explained(With(code, message)), testing::ContainsRegex(expected)) << message;
  }
}

TEST(CallRules, LeaveAnApplicationsOwnWordsAlone) {
  for (const auto& [code, message] :
       {std::pair(StatusCode::kAborted, "Received http2 header with status: 502"),
        std::pair(StatusCode::kUnavailable, "shard 3: Received http2 header with status: 502"),
        std::pair(StatusCode::kUnavailable,
                  "Received http2 header with status: 502 (b:1: no_backend: ...)"),
        std::pair(StatusCode::kUnavailable, "Received RST_STREAM with error code 2"),
        std::pair(StatusCode::kResourceExhausted, "Received message larger than max (a lot)"),
        std::pair(StatusCode::kResourceExhausted, "quota: metadata size exceeds limit"),
        std::pair(StatusCode::kUnavailable, ENVOY "overflow (b:1: permission_denied: ...)"),
        std::pair(StatusCode::kCancelled, "CANCELLED"),
        std::pair(StatusCode::kDeadlineExceeded, "Deadline Exceeded"),
        std::pair(StatusCode::kUnavailable, "Socket closed")}) {
    EXPECT_EQ(Explained(With(code, message)), "") << message;
  }
}

TEST(CallRules, TellWhoseLimitOnMetadataItIs) {
  FailedCall call = With(StatusCode::kResourceExhausted,
                         "received metadata size exceeds hard limit (value length 9 vs. 8)");
  EXPECT_THAT(Explained(call, "a:1", 1083), HasSubstr("over the server's limit"));
  call.has_credentials = true;
  EXPECT_THAT(Explained(call), HasSubstr("unless this call's token"));
  call.metadata_bytes = 20000;
  EXPECT_THAT(Explained(call), HasSubstr("over the server's limit"));
}

TEST(CallRules, SayWhatEndedALostConnection) {
  const auto lost = [](const char* message, Loss loss = {}) {
    return Explained(With(StatusCode::kUnavailable, message, loss));
  };
  EXPECT_THAT(lost("GOAWAY received; Error code: 13; Debug Text: "), HasSubstr("wants HTTP/1"));
  EXPECT_THAT(lost("GOAWAY received; Error code: 2; Debug Text: Cancelling all calls"),
              HasSubstr("connection broke"));
  EXPECT_THAT(lost("ping timeout"), HasSubstr("went silent"));
  EXPECT_THAT(lost("ping timeout", {false, Traffic::kUpload}), HasSubstr("behind its own upload"));
  EXPECT_THAT(lost("ping timeout", {false, Traffic::kDownload}), HasSubstr("behind a download"));
}

}  // namespace
}  // namespace redial::test
