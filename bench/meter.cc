#include "meter.h"

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#include <fstream>

#include "support/sockets.h"

namespace redial::bench {
namespace {

std::mutex mutex;
std::vector<double> attempt_times;

}  // namespace

double CpuSeconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

double StatusField(const char* name) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (word == std::string(name) + ":" && status >> word) return std::stod(word);
  }
  return 0;
}

double TcpAttempts() {
  const std::lock_guard lock(mutex);
  return static_cast<double>(attempt_times.size());
}

std::vector<double> AttemptTimes() {
  const std::lock_guard lock(mutex);
  return attempt_times;
}

}  // namespace redial::bench

// gRPC's own connect() on a socket that it has been handed succeeds at once, and so is not counted.
extern "C" int connect(int fd, const sockaddr* address, socklen_t size) {
  const auto result = static_cast<int>(syscall(SYS_connect, fd, address, size));
  if (result != 0 && errno == EINPROGRESS) {
    const std::lock_guard lock(redial::bench::mutex);
    redial::bench::attempt_times.push_back(absl::ToDoubleSeconds(redial::test::Monotonic()));
  }
  return result;
}
