#ifndef REDIAL_DIAGNOSIS_REPLY_H_
#define REDIAL_DIAGNOSIS_REPLY_H_

#include <absl/strings/string_view.h>

#include "diagnosis/observation.h"

namespace redial::internal {

// The client preface and an empty SETTINGS frame, to which any HTTP/2 server answers.
inline constexpr absl::string_view kHttp2Opening{
    "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0", 33};

// Classifies the first bytes from a peer. kSilent means that more are needed, so it is never the
// answer once the stream has `ended`.
Reply ParseReply(absl::string_view bytes, bool ended);

// The same for a proxy's answer to CONNECT. An open tunnel needs the whole header.
Reply ParseTunnelReply(absl::string_view bytes, bool ended);
inline bool IsOpenTunnel(const Reply& reply) { return reply.status / 100 == 2; }

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_REPLY_H_
