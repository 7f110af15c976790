#ifndef REDIAL_DIAL_DEAD_PEER_H_
#define REDIAL_DIAL_DEAD_PEER_H_

#include <cstdint>
#include <optional>

#include <absl/time/time.h>

// Tells a machine that has gone from a process that is paused or not reading, by asking its kernel.
// TCP_USER_TIMEOUT would not do: it also ends a connection whose peer has only stopped reading. And
// keepalive alone sends nothing while data is unacknowledged.
namespace redial::internal {

// What the kernel knows of the peer of one TCP socket.
struct PeerActivity {
  absl::Duration silence;   // since it last sent or acknowledged anything
  int unanswered = 0;       // probes or retransmissions since then
  bool has_spoken = false;  // it has sent a byte
  absl::Duration since_data{};
  bool is_connected = false;
  bool has_backlog = false;   // of ours, that could not be sent yet
  uint64_t acknowledged = 0;  // bytes
};

// Unset on a system that does not report it.
std::optional<PeerActivity> ReadPeerActivity(int fd);
// False only if the peer is known not to have sent a byte.
bool PeerMayHaveSpoken(int fd);
// False only if this side is known not to have sent one.
bool MayHaveSentBytes(int fd);

// Has the kernel ask a silent peer often enough for `timeout`. Where ReadPeerActivity gives
// nothing, the kernel must also be the one to give up, though it cannot tell a peer that has
// stopped reading.
void KeepAsking(int fd, absl::Duration timeout);

// Zero if the peer is dead. Otherwise, how soon to look again.
absl::Duration TimeUntilDead(const PeerActivity& peer, absl::Duration timeout);

}  // namespace redial::internal

#endif  // REDIAL_DIAL_DEAD_PEER_H_
