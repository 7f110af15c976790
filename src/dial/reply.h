#ifndef REDIAL_DIAL_REPLY_H_
#define REDIAL_DIAL_REPLY_H_

#include <absl/strings/string_view.h>

#include "diagnosis/observation.h"

namespace redial::internal {

// The client preface and an empty SETTINGS frame, to which any HTTP/2 server answers.
inline constexpr absl::string_view kHttp2Opening{
    "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0", 33};

// Classifies the first bytes from a peer. A result of kind kSilent means that more bytes are
// needed. It is never returned if `ended` is true, which says that no more bytes will come.
Reply ParseReply(absl::string_view bytes, bool ended);

// Like ParseReply(), for a proxy's answer to CONNECT. The result stays pending until the whole HTTP
// header has arrived.
Tunnel ParseTunnelReply(absl::string_view bytes, bool ended);
// Returns the length of the HTTP header at the start of `bytes`, including the blank line that ends
// it. Returns zero if the header is incomplete.
size_t HeaderLength(absl::string_view bytes);

// Parses the frames of a peer that has been sent kHttp2Opening, until the peer acknowledges our
// SETTINGS or rejects the connection. Does no I/O.
class Http2Exchange {
 public:
  // With `try_large_frame`, it also finds out whether large packets get through.
  explicit Http2Exchange(bool try_large_frame) : try_large_frame_(try_large_frame) {}

  // Takes bytes from the peer, and returns the bytes to send.
  std::string Feed(absl::string_view bytes, bool ended);
  bool done() const { return done_; }
  const Reply& reply() const { return reply_; }
  Http2Fault fault() const { return fault_; }
  // The error code of the peer's GOAWAY, or zero.
  uint32_t goaway() const { return goaway_; }

 private:
  std::string OnFrame(int type, bool acknowledges);

  bool try_large_frame_;
  bool done_ = false;
  std::string unread_;
  Reply reply_{Reply::Kind::kSilent, "", 0};
  Http2Fault fault_ = Http2Fault::kNone;
  uint32_t goaway_ = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAL_REPLY_H_
