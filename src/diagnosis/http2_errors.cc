#include "diagnosis/http2_errors.h"

#include <array>

#include <absl/strings/str_cat.h>

namespace redial::internal {
namespace {

struct Entry {
  const char* name;
  const char* meaning;
  std::optional<Cause> cause = {};
};

constexpr const char* kFaultyPeer =
    "The two ends disagree about HTTP/2 itself. Look for a faulty front in between, and read its "
    "log.";

// In the order of RFC 9113, section 7.
constexpr std::array<Entry, 14> kErrors = {{
    {"NO_ERROR",
     "A front does that when its idle or request timeout passes, or when it stops. Raise that "
     "timeout, or send messages more often."},
    {"PROTOCOL_ERROR",
     "It objected to what it was sent. A front may reject a header, or expect or add the PROXY "
     "protocol: read its log."},
    {"INTERNAL_ERROR",
     "A front does that when its idle timeout passes (nginx: grpc_read_timeout), or when it loses "
     "the server behind it. Raise that timeout, or read the front's log."},
    {"FLOW_CONTROL_ERROR", kFaultyPeer},
    {"SETTINGS_TIMEOUT",
     "This client was too slow to answer it. The process or the link may be overloaded."},
    {"STREAM_CLOSED", kFaultyPeer},
    {"FRAME_SIZE_ERROR", kFaultyPeer},
    {"REFUSED_STREAM",
     "It takes no more calls just now, because it is stopping or at its limit of streams. Try "
     "again, or make fewer at once."},
    {"CANCEL",
     "The server gave the call up, or a front's timeout passed. Read their logs, and raise that "
     "timeout if the call is long."},
    {"COMPRESSION_ERROR",
     "It could not decode the headers. They may be too large for it: send less metadata."},
    {"CONNECT_ERROR", "A proxy lost its connection to the server. Check that the server is up."},
    {"ENHANCE_YOUR_CALM",
     "It finds that this client sends too much: too many pings, calls or cancellations, or too "
     "much metadata. Send less, or raise its limits."},
    {"INADEQUATE_SECURITY",
     "It finds the TLS version or cipher too weak for HTTP/2. Give both ends TLS 1.2 or later, "
     "with an AEAD cipher.",
     Cause::kTlsIncompatible},
    {"HTTP_1_1_REQUIRED",
     "This port or route wants HTTP/1, and gRPC needs HTTP/2. Dial the server's gRPC port, or turn "
     "HTTP/2 on for it in the front.",
     Cause::kNotGrpc},
}};

}  // namespace

Http2Error DescribeHttp2Error(uint32_t code) {
  const std::string number = absl::StrCat("HTTP/2 error ", code);
  if (code >= kErrors.size()) return {number, "That code is not a standard one: read its log.", {}};
  const Entry& entry = kErrors[code];
  return {absl::StrCat(number, ", ", entry.name), entry.meaning, entry.cause};
}

}  // namespace redial::internal
