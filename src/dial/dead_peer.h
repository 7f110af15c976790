#ifndef REDIAL_DIAL_DEAD_PEER_H_
#define REDIAL_DIAL_DEAD_PEER_H_

#include <cstdint>
#include <optional>

#include <absl/time/time.h>

// Detects a peer whose machine has gone. A process that is only paused or not reading does not
// count, because its kernel still answers TCP probes. TCP_USER_TIMEOUT would not do: it also ends a
// connection whose peer has only stopped reading. And TCP keepalive alone sends nothing while data
// is unacknowledged.
namespace redial::internal {

// What the kernel knows of the peer of one TCP socket.
struct PeerActivity {
  // Time since the peer last sent or acknowledged anything.
  absl::Duration silence;
  // The number of TCP probes or retransmissions that we have sent during `silence`.
  int unanswered = 0;
  // True if the peer has sent at least one byte.
  bool has_spoken = false;
  // Time since the peer last sent data.
  absl::Duration since_data{};
  bool is_connected = false;
  // True if we have written data that the kernel could not send yet.
  bool has_backlog = false;
  // The number of our bytes that the peer has acknowledged.
  uint64_t acknowledged = 0;
};

// Returns nullopt on a system whose TCP_INFO is incomplete.
std::optional<PeerActivity> ReadPeerActivity(int fd);
// False only if the peer is known not to have sent a byte.
bool PeerMayHaveSpoken(int fd);
// False only if this side is known not to have sent a byte.
bool MayHaveSentBytes(int fd);

// Makes the kernel probe a silent peer often enough that a dead one is detected within `timeout`.
// Where ReadPeerActivity() is unavailable, the kernel is also told to end the connection itself,
// though it cannot tell a dead peer from one that has stopped reading.
void EnableTcpKeepalive(int fd, absl::Duration timeout);

// Returns zero if the peer is dead, and otherwise the time after which to check again.
absl::Duration TimeUntilDead(const PeerActivity& peer, absl::Duration timeout);

}  // namespace redial::internal

#endif  // REDIAL_DIAL_DEAD_PEER_H_
