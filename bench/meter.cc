#include "meter.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <ctime>
#include <fstream>

#include "support/sockets.h"

namespace redial::bench {
namespace {

std::atomic<int64_t> tcp_attempts = 0;
std::mutex dial_mutex;
std::vector<double> dial_times;

}  // namespace

double CpuSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

double StatusField(const char* name) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == std::string(name) + ":" && status >> word) return std::stod(word);
  }
  return 0;
}

double TcpAttempts() { return static_cast<double>(tcp_attempts); }

std::vector<double> DialTimes() {
  const std::lock_guard lock(dial_mutex);
  return dial_times;
}

}  // namespace redial::bench

extern "C" int socket(int domain, int type, int protocol) noexcept {
  if ((domain == AF_INET || domain == AF_INET6) && (type & 0xf) == SOCK_STREAM) {
    ++redial::bench::tcp_attempts;
  }
  return static_cast<int>(syscall(SYS_socket, domain, type, protocol));
}

// gRPC sets TCP_NODELAY on each socket just before it connects, and a knock does not.
extern "C" int setsockopt(int fd, int level, int name, const void* value, socklen_t size) noexcept {
  if (level == IPPROTO_TCP && name == TCP_NODELAY) {
    const std::lock_guard lock(redial::bench::dial_mutex);
    redial::bench::dial_times.push_back(absl::ToDoubleSeconds(redial::test::Monotonic()));
  }
  return static_cast<int>(syscall(SYS_setsockopt, fd, level, name, value, size));
}
