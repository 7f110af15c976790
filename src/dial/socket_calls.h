#ifndef REDIAL_DIAL_SOCKET_CALLS_H_
#define REDIAL_DIAL_SOCKET_CALLS_H_

#include <poll.h>
#include <sys/socket.h>

#include <cstdint>

// System calls on a socket, for callers to whom a failure makes no difference.
namespace redial::internal {

template <typename T>
void SetOption(int fd, int level, int name, const T& value) {
  setsockopt(fd, level, name, &value, sizeof(value));
}

// Returns the socket option's value, or zero if it cannot be read.
template <typename T>
T GetOption(int fd, int level, int name) {
  T value{};
  socklen_t size = sizeof(value);
  getsockopt(fd, level, name, &value, &size);
  return value;
}

// Polls `fd` without blocking. Returns those of `events` that are ready, and any error or hang-up.
inline int PollNow(int fd, int16_t events) {
  pollfd one{fd, events, 0};
  return poll(&one, 1, 0) == 1 ? one.revents : 0;
}

}  // namespace redial::internal

#endif  // REDIAL_DIAL_SOCKET_CALLS_H_
