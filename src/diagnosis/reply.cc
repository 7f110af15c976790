#include "diagnosis/reply.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include "target/text.h"

namespace redial::internal {
namespace {

using Kind = Reply::Kind;
constexpr size_t kLongestLine = 60;
constexpr size_t kLongestHeader = 16384;
constexpr size_t kFrameHeader = 9;

// SETTINGS or GOAWAY, on stream zero, of an ordinary length. `bytes` may be only part of it.
bool CouldBeHttp2(absl::string_view bytes) {
  for (size_t i = 0; i < bytes.size() && i < kFrameHeader; ++i) {
    const bool free = i == 1 || i == 2 || i == 4;
    if (!free && !(i == 3 ? bytes[i] == 4 || bytes[i] == 7 : bytes[i] == 0)) return false;
  }
  return true;
}

// A handshake or alert record.
bool CouldBeTls(absl::string_view bytes) {
  return (bytes[0] == 0x15 || bytes[0] == 0x16) && (bytes.size() < 2 || bytes[1] == 3);
}

}  // namespace

Reply ParseReply(absl::string_view bytes, bool ended) {
  if (bytes.empty()) return {ended ? Kind::kClosed : Kind::kSilent, "", 0};
  const absl::string_view line = bytes.substr(0, bytes.find_first_of("\r\n", 1));
  bool incomplete = false;
  if (CouldBeHttp2(bytes)) {
    if (bytes.size() >= kFrameHeader) return {Kind::kHttp2, "", 0};
    incomplete = true;
  } else if (CouldBeTls(bytes)) {
    if (bytes.size() >= 2) return {Kind::kTls, "", 0};
    incomplete = true;
  } else if (absl::StartsWith("HTTP/1.", bytes.substr(0, 7))) {
    int status = 0;  // "HTTP/1.1 200"
    incomplete = line.size() == bytes.size() && line.size() < kLongestLine;
    if ((ended || !incomplete) && line.size() >= 12 &&
        absl::SimpleAtoi(line.substr(9, 3), &status) && status >= 100) {
      return {Kind::kHttp1, Printable(line, kLongestLine), status};
    }
  }
  if (incomplete && !ended) return {Kind::kSilent, "", 0};
  return {Kind::kOther, Printable(line, kLongestLine), 0};
}

Reply ParseTunnelReply(absl::string_view bytes, bool ended) {
  Reply reply = ParseReply(bytes, ended);
  reply.text.clear();  // a proxy could echo the password
  if (!IsOpenTunnel(reply) || absl::StrContains(bytes, "\n\r\n") ||
      absl::StrContains(bytes, "\n\n")) {
    return reply;
  }
  if (bytes.size() > kLongestHeader) return {Kind::kOther, "", 0};
  return {ended ? Kind::kClosed : Kind::kSilent, "", 0};
}

}  // namespace redial::internal
