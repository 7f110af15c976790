#include "dial/dead_peer.h"

#include <linux/tcp.h>
#include <netinet/in.h>

#include <algorithm>
#include <climits>

#include "dial/kernel_facts.h"
#include "dial/socket_calls.h"

namespace redial::internal {
namespace {

// One unanswered TCP probe (a keepalive or a retransmission) proves nothing: the peer may have been
// silent because nothing was sent to it, and the probe may still be in flight.
constexpr int kLeastUnanswered = 2;
constexpr absl::Duration kLookAgainWhenOverdue = absl::Milliseconds(250);
// The number of TCP keepalive probes that fit in the dead-peer timeout. The first probe goes out
// after 1/3 of the timeout, and each probe is given 1/6 of the timeout: 1/3 + 4 * 1/6 = 1.
constexpr int kProbesInTimeout = 4;
// The kernel's own limits.
constexpr int kMostKeepaliveSeconds = 32767;
constexpr int kMostKeepaliveProbes = 127;
constexpr int kLongestRetransmissionSeconds = 120;
// The value of TCP_ESTABLISHED. The C library's <netinet/tcp.h> defines that name, but the kernel's
// <linux/tcp.h> does not.
constexpr int kEstablished = 1;
// The value of the socket option TCP_RTO_MAX_MS, which was added in Linux 6.15.
constexpr int kTcpRtoMaxMs = 44;

int Seconds(absl::Duration duration, int most) {
  return static_cast<int>(std::clamp<int64_t>(absl::ToInt64Seconds(duration), 1, most));
}

// Sets TCP_USER_TIMEOUT. gRPC sets that option too if it sends keepalive pings, so an existing
// value is kept if it is shorter.
void LimitUnacknowledgedTime(int fd, absl::Duration timeout) {
  const auto wanted =
      static_cast<int>(std::min<int64_t>(absl::ToInt64Milliseconds(timeout), INT_MAX));
  const int present = GetOption<int>(fd, IPPROTO_TCP, TCP_USER_TIMEOUT);
  if (present == 0 || present > wanted) SetOption(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, wanted);
}

}  // namespace

std::optional<PeerActivity> ReadPeerActivity(int fd) {
  if (LacksTcpInfo()) return std::nullopt;
  const auto info = GetOption<tcp_info>(fd, IPPROTO_TCP, TCP_INFO);
  const uint32_t silence = std::min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv);
  // The kernel does not reset its count of retransmissions on an ACK that acknowledges nothing new.
  // So ignore the count if the peer has been heard from since we last sent data.
  const int retransmissions = info.tcpi_last_data_sent <= silence ? info.tcpi_retransmits : 0;
  return PeerActivity{absl::Milliseconds(silence),
                      std::max<int>(info.tcpi_probes, retransmissions),
                      info.tcpi_data_segs_in > 0,
                      absl::Milliseconds(info.tcpi_last_data_recv),
                      info.tcpi_state == kEstablished,
                      info.tcpi_notsent_bytes > 0,
                      info.tcpi_bytes_acked};
}

bool PeerMayHaveSpoken(int fd) {
  const std::optional<PeerActivity> peer = ReadPeerActivity(fd);
  return !peer || peer->has_spoken;
}

bool MayHaveSentBytes(int fd) {
  return LacksTcpInfo() || GetOption<tcp_info>(fd, IPPROTO_TCP, TCP_INFO).tcpi_data_segs_out > 0;
}

void EnableTcpKeepalive(int fd, absl::Duration timeout) {
  SetOption(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(fd, IPPROTO_TCP, TCP_KEEPIDLE, Seconds(timeout / 3, kMostKeepaliveSeconds));
  SetOption(fd, IPPROTO_TCP, TCP_KEEPINTVL, Seconds(timeout / 6, kMostKeepaliveSeconds));
  SetOption(fd, IPPROTO_TCP, TCP_KEEPCNT, LacksTcpInfo() ? kProbesInTimeout : kMostKeepaliveProbes);
  if (LacksTcpInfo()) LimitUnacknowledgedTime(fd, timeout);
  // Cap the retransmission timeout. Otherwise zero-window probes back off to two minutes apart.
  SetOption(fd, IPPROTO_TCP, kTcpRtoMaxMs,
            1000 * Seconds(timeout / 3, kLongestRetransmissionSeconds));
}

absl::Duration TimeUntilDead(const PeerActivity& peer, absl::Duration timeout) {
  if (peer.silence < timeout) return timeout - peer.silence;
  return peer.unanswered >= kLeastUnanswered ? absl::ZeroDuration() : kLookAgainWhenOverdue;
}

}  // namespace redial::internal
