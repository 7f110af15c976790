#include "dial/reply.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "route/text.h"

namespace redial::internal {
namespace {

using Kind = Reply::Kind;
constexpr size_t kLongestLine = 60;
constexpr size_t kLongestHeader = 16384;
constexpr size_t kFrameHeader = 9;
constexpr int kSettings = 4;
constexpr int kPing = 6;
constexpr int kGoAway = 7;
// A frame type that HTTP/2 does not define. A peer must ignore frames of unknown types.
constexpr int kIgnoredType = 0xfa;
constexpr size_t kGoAwayCodeEnd = kFrameHeader + 8;
constexpr size_t kPingLength = 8;
// The size of the frame that tests whether large packets get through. It is too large for even a
// jumbo Ethernet packet.
constexpr size_t kLargeFrame = 10000;

// Returns an HTTP/2 frame on stream zero whose payload is `length` zero bytes.
std::string Frame(int type, size_t length) {
  std::string frame(kFrameHeader + length, '\0');
  frame[1] = static_cast<char>(length >> 8);
  frame[2] = static_cast<char>(length);
  frame[3] = static_cast<char>(type);
  return frame;
}

// Whether `bytes` could begin a SETTINGS or GOAWAY frame on stream zero, shorter than 64 KiB.
// `bytes` may hold only part of the frame header.
bool CouldBeHttp2(absl::string_view bytes) {
  for (size_t i = 0; i < bytes.size() && i < kFrameHeader; ++i) {
    const bool free = i == 1 || i == 2 || i == 4;
    if (!free && !(i == 3 ? bytes[i] == kSettings || bytes[i] == kGoAway : bytes[i] == 0))
      return false;
  }
  return true;
}

// Whether `bytes` could begin a TLS handshake or alert record.
bool CouldBeTls(absl::string_view bytes) {
  return (bytes[0] == 0x15 || bytes[0] == 0x16) && (bytes.size() < 2 || bytes[1] == 3);
}

}  // namespace

Reply ParseReply(absl::string_view bytes, bool ended) {
  if (bytes.empty()) return {ended ? Kind::kClosed : Kind::kSilent, "", 0};
  const absl::string_view line = bytes.substr(0, bytes.find_first_of("\r\n", 1));
  bool incomplete = false;
  if (CouldBeHttp2(bytes)) {
    if (bytes.size() >= kFrameHeader) {
      const bool begins_with_ack = bytes[3] == kSettings && (bytes[4] & 1) != 0;
      return {Kind::kHttp2, "", 0, /*is_partial=*/false, begins_with_ack};
    }
    incomplete = true;
  } else if (CouldBeTls(bytes)) {
    if (bytes.size() >= 2) return {Kind::kTls, "", 0};
    incomplete = true;
  } else if (absl::StartsWith("HTTP/1.", bytes.substr(0, 7))) {
    // The status line looks like "HTTP/1.1 200", so the status code is the 3 digits at offset 9.
    int status = 0;
    incomplete = line.size() == bytes.size() && line.size() < kLongestLine;
    if ((ended || !incomplete) && line.size() >= 12 &&
        absl::SimpleAtoi(line.substr(9, 3), &status) && status >= 100) {
      return {Kind::kHttp1, Printable(line, kLongestLine), status};
    }
  }
  if (incomplete && !ended) return {Kind::kSilent, "", 0, /*is_partial=*/true};
  if (CouldBeHttp2(bytes) || CouldBeTls(bytes)) return {Kind::kClosed, "", 0, /*is_partial=*/true};
  return {Kind::kOther, Printable(line, kLongestLine), 0};
}

size_t HeaderLength(absl::string_view bytes) {
  const size_t end = std::min(bytes.find("\n\r\n"), bytes.find("\n\n"));
  return end == absl::string_view::npos ? 0 : bytes.find('\n', end + 1) + 1;
}

Tunnel ParseTunnelReply(absl::string_view bytes, bool ended) {
  const Reply reply = ParseReply(bytes, ended);
  Tunnel tunnel{reply.kind, reply.status, "", false};
  if (reply.kind != Kind::kHttp1) return tunnel;
  if (HeaderLength(bytes) == 0) {
    if (bytes.size() > kLongestHeader) return {Kind::kOther, 0, "", false};
    if (!ended) return {Kind::kSilent, 0, "", false};
    if (tunnel.open()) return {Kind::kClosed, 0, "", false};
  }
  const std::string header =
      absl::StrReplaceAll(absl::AsciiStrToLower(bytes.substr(0, kLongestHeader)), {{" ", ""}});
  for (const char* scheme : {"Basic", "Digest", "NTLM", "Negotiate", "Kerberos", "Bearer"}) {
    if (!absl::StrContains(header, "\nproxy-authenticate:" + absl::AsciiStrToLower(scheme)))
      continue;
    absl::StrAppend(&tunnel.schemes, tunnel.schemes.empty() ? "" : " or ", scheme);
  }
  // A proxy reports a failed DNS look-up in Squid's own header or in the standard Proxy-Status
  // header.
  tunnel.unknown_name = absl::StrContains(header, "\nx-squid-error:err_dns_fail") ||
                        absl::StrContains(header, ";error=dns_error");
  return tunnel;
}

std::string Http2Exchange::Feed(absl::string_view bytes, bool ended) {
  if (done_) return "";
  absl::StrAppend(&unread_, bytes);
  if (reply_.kind == Kind::kSilent) reply_ = ParseReply(unread_, ended);
  if (reply_.kind != Kind::kHttp2) {
    done_ = reply_.kind != Kind::kSilent;
    return "";
  }
  std::string answer;
  size_t at = 0;
  const auto byte = [&](size_t offset) -> size_t {
    return static_cast<unsigned char>(unread_[at + offset]);
  };
  while (!done_ && unread_.size() - at >= kFrameHeader) {
    const size_t size = kFrameHeader + (byte(0) << 16 | byte(1) << 8 | byte(2));
    if (unread_.size() - at < size) break;
    if (byte(3) == kGoAway && size >= kGoAwayCodeEnd) {
      for (size_t i = kGoAwayCodeEnd - sizeof(goaway_); i < kGoAwayCodeEnd; ++i)
        goaway_ = goaway_ << 8 | byte(i);
    }
    answer += OnFrame(static_cast<int>(byte(3)), (byte(4) & 1) != 0);
    at += size;
  }
  unread_.erase(0, at);
  if (ended && !done_) OnFrame(kGoAway, false);
  return answer;
}

std::string Http2Exchange::OnFrame(int type, bool acknowledges) {
  const bool acknowledged_before = fault_ == Http2Fault::kLargeFrameLost;
  if (type == kSettings && acknowledges && try_large_frame_ && !acknowledged_before) {
    // Assume that the large frame is lost until the peer acknowledges the PING that follows it.
    fault_ = Http2Fault::kLargeFrameLost;
    return Frame(kIgnoredType, kLargeFrame) + Frame(kPing, kPingLength);
  }
  if (type == kGoAway || (acknowledges && type == (acknowledged_before ? kPing : kSettings))) {
    fault_ =
        type == kGoAway && !acknowledged_before ? Http2Fault::kOpeningRejected : Http2Fault::kNone;
    done_ = true;
  }
  return "";
}

}  // namespace redial::internal
