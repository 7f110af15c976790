#ifndef REDIAL_DIAGNOSIS_STOCK_TEXT_H_
#define REDIAL_DIAGNOSIS_STOCK_TEXT_H_

#include <cstdint>
#include <optional>

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

// Recognizes the statuses that gRPC itself writes. Each function matches the whole message, and
// requires the code that gRPC returns with it, so that an application's own status is not mistaken
// for gRPC's.
namespace redial::internal {

// A proxy or web server may answer a call with an HTTP error, such as 404, in place of a gRPC
// response. Returns that HTTP status if `message` reports one, and otherwise zero.
int ReadHttpStatus(absl::StatusCode code, absl::string_view message);
// Whether the call was ended by an RST_STREAM, as reported by gRPC's upcoming HTTP/2 transport,
// which omits the error code.
bool IsResetWithoutCode(absl::StatusCode code, absl::string_view message);
// Whether gRPC says that the response ended without the trailers that hold its status.
bool IsTextOfMissingTrailers(absl::StatusCode code, absl::string_view message);
// If the status says that an RST_STREAM ended the call, returns its HTTP/2 error code.
std::optional<uint32_t> ReadReset(absl::StatusCode code, absl::string_view message);
// Whether `code` and `message` are a status that gRPC gives a call whose connection has broken.
bool IsTextOfBreak(absl::StatusCode code, absl::string_view message);
// Returns the error code of a GOAWAY that is mentioned anywhere in a message or a debug text.
std::optional<uint32_t> FindGoaway(absl::string_view text);

// Strips the preamble from "failed to connect to all addresses; last error: ...", and returns the
// reason at its end.
absl::string_view StripConnectPreamble(absl::string_view text);

struct SizeLimit {
  enum class Of { kReceivedMessage, kSentMessage, kMetadata };
  enum class Side { kUnsaid, kClient, kServer };
  Of of = Of::kMetadata;
  // Whether the exceeded limit is the client's or the server's.
  Side side = Side::kUnsaid;
  // `size` and `limit` are set only if a message was too large, and not if the metadata was.
  int64_t size = 0;
  int64_t limit = 0;
};
std::optional<SizeLimit> ReadSizeLimit(absl::StatusCode code, absl::string_view message);

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_STOCK_TEXT_H_
