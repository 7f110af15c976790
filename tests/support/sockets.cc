#include "support/sockets.h"

#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <system_error>

namespace redial::test {
namespace {

int Require(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

int Open(const std::string& host, int port, int (*attach)(int, const sockaddr*, socklen_t)) {
  addrinfo hints{};
  hints.ai_flags = AI_NUMERICHOST;
  addrinfo* found = nullptr;
  Require(getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found), "address");
  const int fd = Require(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
  const int on = 1;
  setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  const bool attached = attach(fd, found->ai_addr, found->ai_addrlen) == 0;
  freeaddrinfo(found);
  if (!attached) close(fd);
  return attached ? fd : -1;
}

}  // namespace

absl::Duration Monotonic() {
  return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

Port::Port() : fd_(Require(Open("::", 0, bind), "bind")) {
  sockaddr_in6 address{};
  socklen_t size = sizeof(address);
  getsockname(fd_, reinterpret_cast<sockaddr*>(&address), &size);
  number_ = ntohs(address.sin6_port);
}

Port::~Port() { close(fd_); }

TcpServer::TcpServer(const std::string& host, int port, Handler handle)
    : handle_(std::move(handle)), fd_(Require(Open(host, port, bind), "bind")) {
  Require(listen(fd_, SOMAXCONN), "listen");
  acceptor_ = std::thread([this] { Accept(); });
}

TcpServer::~TcpServer() {
  shutdown(fd_, SHUT_RDWR);
  acceptor_.join();
  for (const int peer : peers_) shutdown(peer, SHUT_RDWR);
  for (std::thread& handler : handlers_) handler.join();
  for (const int peer : peers_) close(peer);
  close(fd_);
}

size_t TcpServer::accepted() const {
  const std::lock_guard lock(mutex_);
  return peers_.size();
}

void TcpServer::Accept() {
  for (;;) {
    const int peer = accept4(fd_, nullptr, nullptr, SOCK_CLOEXEC);
    if (peer < 0 && errno == EINVAL) return;
    if (peer < 0) continue;
    const std::lock_guard lock(mutex_);
    peers_.push_back(peer);
    handlers_.emplace_back([this, peer] {
      handle_(peer);
      shutdown(peer, SHUT_RDWR);
    });
  }
}

std::string Receive(int fd) {
  std::array<char, 65536> block;
  const ssize_t size = recv(fd, block.data(), block.size(), 0);
  return {block.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

void Send(int fd, const std::string& bytes) { send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL); }

void HangUp(int /*fd*/) {}

void StaySilent(int fd) {
  while (!Receive(fd).empty()) {
  }
}

TcpServer::Handler Answer(const std::string& bytes) {
  return [bytes](int fd) {
    Receive(fd);
    Send(fd, bytes);
  };
}

void Forward(int fd, int port) {
  const int server = Open("127.0.0.1", port, connect);
  std::array<pollfd, 2> ends = {{{fd, POLLIN, 0}, {server, POLLIN, 0}}};
  while (server >= 0 && poll(ends.data(), ends.size(), -1) > 0) {
    const size_t from = ends[0].revents != 0 ? 0 : 1;
    const std::string bytes = Receive(ends[from].fd);
    if (bytes.empty()) break;
    Send(ends[1 - from].fd, bytes);
  }
  if (server >= 0) close(server);
}

int CountThreads() {
  return static_cast<int>(
      std::distance(std::filesystem::directory_iterator("/proc/self/task"), {}));
}

int CountDescriptors(const std::string& kind) {
  int count = 0;
  std::error_code gone;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    if (std::filesystem::read_symlink(entry, gone).string().rfind(kind, 0) == 0) ++count;
  }
  return count;
}

}  // namespace redial::test
