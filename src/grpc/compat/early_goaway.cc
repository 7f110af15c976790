#include "grpc/compat/early_goaway.h"

#include <sys/socket.h>

#include <array>

#include "dial/reply.h"

namespace redial::internal {

bool HasEarlyGoaway(int fd) {
  std::array<char, 1024> bytes{};
  const ssize_t size = recv(fd, bytes.data(), bytes.size(), MSG_PEEK | MSG_DONTWAIT);
  if (size <= 0) return false;
  Http2Exchange exchange(/*try_large_frame=*/false);
  exchange.Feed({bytes.data(), static_cast<size_t>(size)}, /*ended=*/false);
  return exchange.fault() == Http2Fault::kOpeningRejected;
}

}  // namespace redial::internal
