#include "diagnosis/stock_text.h"

#include <algorithm>
#include <array>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/strip.h>

namespace redial::internal {
namespace {

using absl::ConsumePrefix;
using absl::StatusCode;
using absl::string_view;

// The errors of HTTP/2 for which gRPC has a status code other than INTERNAL.
constexpr uint32_t kRefusedStream = 7;
constexpr uint32_t kCancel = 8;
constexpr uint32_t kEnhanceYourCalm = 11;
constexpr uint32_t kInadequateSecurity = 12;

// If `text` begins with `opening` and ends with ")", removes both and returns true.
bool Unwrap(string_view& text, string_view opening) {
  if (!absl::EndsWith(text, ")") || !ConsumePrefix(&text, opening)) return false;
  text.remove_suffix(1);
  return true;
}

// A newer gRPC wraps the errors that it detects locally in "Stream removed (...)".
bool UnwrapLocal(string_view& text) { return Unwrap(text, "Stream removed ("); }

template <typename Number>
bool ConsumeNumber(string_view& text, Number& number) {
  const string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return absl::SimpleAtoi(digits, &number);
}

StatusCode CodeOfHttpStatus(int status) {
  if (status == 400) return StatusCode::kInternal;
  if (status == 401) return StatusCode::kUnauthenticated;
  if (status == 403) return StatusCode::kPermissionDenied;
  if (status == 404) return StatusCode::kUnimplemented;
  return status == 429 || (status >= 502 && status <= 504) ? StatusCode::kUnavailable
                                                           : StatusCode::kUnknown;
}

StatusCode CodeOfReset(uint32_t error) {
  if (error == kRefusedStream) return StatusCode::kUnavailable;
  if (error == kCancel) return StatusCode::kCancelled;
  if (error == kEnhanceYourCalm) return StatusCode::kResourceExhausted;
  return error == kInadequateSecurity ? StatusCode::kPermissionDenied : StatusCode::kInternal;
}

// What gRPC says, with UNAVAILABLE, when a connection breaks. The last two come from the server's
// gRPC as it closes the connection.
constexpr std::array kTextsOfBreaks = {"Socket closed",
                                       "Connection reset by peer",
                                       "Broken pipe",
                                       "Connection timed out",
                                       "Transport closed",
                                       "Endpoint read failed",
                                       "End of TCP stream",
                                       "Secure read failed",
                                       "GOAWAY received",
                                       "keepalive watchdog timeout",
                                       "keepalive timeout",
                                       "ping timeout",
                                       "Endpoint closing",
                                       "Transport destroyed",
                                       "Pending writes failed due to stream closure",
                                       "Transport is closed.",
                                       "Orphaned",
                                       "Too many pings",
                                       "Cancelling all calls"};
// Like kTextsOfBreaks, but these are prefixes, followed by the system's error or the details of a
// GOAWAY.
constexpr std::array kOpeningsOfBreaks = {"recvmsg:",
                                          "sendmsg:",
                                          "GOAWAY received; Error code: ",
                                          "Pending writes failed due to stream closure (",
                                          "Endpoint read failed (",
                                          "Socket closed (GOAWAY received; Error code: "};

}  // namespace

int ReadHttpStatus(StatusCode code, string_view message) {
  int status = 0;
  UnwrapLocal(message);
  const bool fits = ConsumePrefix(&message, "Received http2 header with status: ") &&
                    ConsumeNumber(message, status) && message.empty();
  return fits && code == CodeOfHttpStatus(status) ? status : 0;
}

std::optional<uint32_t> ReadReset(StatusCode code, string_view message) {
  uint32_t error = 0;
  UnwrapLocal(message);
  Unwrap(message, "RST_STREAM (");
  const bool fits = ConsumePrefix(&message, "Received RST_STREAM with error code ") &&
                    ConsumeNumber(message, error) && message.empty();
  return fits && code == CodeOfReset(error) ? std::optional(error) : std::nullopt;
}

bool IsResetWithoutCode(StatusCode code, string_view message) {
  const bool fits_a_reset = code == StatusCode::kInternal || code == CodeOfReset(kRefusedStream) ||
                            code == CodeOfReset(kCancel) || code == CodeOfReset(kEnhanceYourCalm) ||
                            code == CodeOfReset(kInadequateSecurity);
  return fits_a_reset && (message == "Reset stream frame received." ||
                          message == "RST_STREAM frame received with no error.");
}

bool IsTextOfMissingTrailers(StatusCode code, string_view message) {
  UnwrapLocal(message);
  return (code == StatusCode::kUnknown || code == StatusCode::kInternal) &&
         (message == "Data frame with END_STREAM flag received" || message == "No status received");
}

string_view StripConnectPreamble(string_view text) {
  if (!ConsumePrefix(&text, "failed to connect to all addresses; last error: ")) return text;
  // A code and an address follow, as in "UNKNOWN: ipv4:10.0.0.1:80: ".
  for (const char* scheme : {": ipv4:", ": ipv6:", ": unix:"}) {
    const size_t address = text.find(scheme);
    if (address != text.find(": ") || address == string_view::npos) continue;
    const size_t end = text.find(": ", address + 1);
    if (end != string_view::npos) return text.substr(end + 2);
  }
  return text;
}

bool IsTextOfBreak(StatusCode code, string_view message) {
  if (IsTextOfMissingTrailers(code, message)) return false;
  const bool may_be_break = code == StatusCode::kUnavailable || code == StatusCode::kUnknown ||
                            code == StatusCode::kInternal || code == StatusCode::kResourceExhausted;
  if (!may_be_break) return false;
  if (UnwrapLocal(message) || Unwrap(message, "Unwrap failed (") ||
      absl::StartsWith(message, "Error in HTTP transport completing operation"))
    return true;
  if (message == "Stream removed")
    return code == StatusCode::kUnknown || code == StatusCode::kUnavailable;
  if (code != StatusCode::kUnavailable) return false;
  return std::count(kTextsOfBreaks.begin(), kTextsOfBreaks.end(), message) > 0 ||
         std::any_of(kOpeningsOfBreaks.begin(), kOpeningsOfBreaks.end(),
                     [&](string_view opening) { return absl::StartsWith(message, opening); });
}

std::optional<uint32_t> FindGoaway(string_view text) {
  if (!absl::StrContains(text, "GOAWAY")) return std::nullopt;
  for (const string_view before : {"Error code: ", "http2_error:"}) {
    const size_t at = text.find(before);
    string_view rest = at == string_view::npos ? "" : text.substr(at + before.size());
    if (uint32_t error = 0; ConsumeNumber(rest, error)) return error;
  }
  return std::nullopt;
}

std::optional<SizeLimit> ReadSizeLimit(StatusCode code, string_view message) {
  if (code != StatusCode::kResourceExhausted) return std::nullopt;
  SizeLimit found;
  if (UnwrapLocal(message)) found.side = SizeLimit::Side::kClient;
  if (ConsumePrefix(&message, "CLIENT: ")) found.side = SizeLimit::Side::kClient;
  if (ConsumePrefix(&message, "SERVER: ")) found.side = SizeLimit::Side::kServer;
  if (message == "received initial metadata size exceeds limit" ||
      message == "received trailing metadata size exceeds limit" ||
      Unwrap(message, "received metadata size exceeds hard limit (") ||
      Unwrap(message, "received metadata size exceeds soft limit ("))
    return absl::StrContains(message, ": too_large: ") ? std::nullopt : std::optional(found);
  // grpc-go's message is nearly the same as that of gRPC's C core, so parse both here.
  if (ConsumePrefix(&message, "grpc: received ")) {
    found = {SizeLimit::Of::kReceivedMessage, SizeLimit::Side::kServer};
  } else if (ConsumePrefix(&message, "Received ")) {
    found.of = SizeLimit::Of::kReceivedMessage;
  } else if (ConsumePrefix(&message, "Sent ")) {
    found.of = SizeLimit::Of::kSentMessage;
  } else {
    return std::nullopt;
  }
  const bool fits = Unwrap(message, "message larger than max (") &&
                    ConsumeNumber(message, found.size) && ConsumePrefix(&message, " vs. ") &&
                    ConsumeNumber(message, found.limit) && message.empty();
  return fits ? std::optional(found) : std::nullopt;
}

}  // namespace redial::internal
