#include "support/name_server.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <stdexcept>

namespace redial::test {

bool InOwnNetwork() { return std::getenv("REDIAL_TEST_OWN_NETWORK") != nullptr; }

NameServer::NameServer() : fd_(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
  const sockaddr_in address{AF_INET, htons(53), {htonl(INADDR_LOOPBACK)}, {}};
  if (!InOwnNetwork() ||
      bind(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    throw std::runtime_error("a name server needs a network of its own");
  }
  thread_ = std::thread([this] {
    std::array<char, 512> query;
    sockaddr_in client{};
    socklen_t size = sizeof(client);
    auto* from = reinterpret_cast<sockaddr*>(&client);
    for (ssize_t got = 0; (got = recvfrom(fd_, query.data(), query.size(), 0, from, &size)) > 0;) {
      ++questions;
      const std::lock_guard lock(answering);
      const std::string reply = Reply(std::string(query.data(), got));
      if (!reply.empty()) sendto(fd_, reply.data(), reply.size(), 0, from, size);
    }
  });
}

NameServer::~NameServer() {
  shutdown(fd_, SHUT_RDWR);
  thread_.join();
  close(fd_);
}

void NameServer::Set(const std::string& name, const std::vector<std::string>& addresses) {
  const std::lock_guard lock(mutex_);
  zone_[name] = addresses;
}

std::string NameServer::Reply(const std::string& query) {
  using std::string_literals::operator""s;
  std::string name;
  size_t at = 12;
  for (; query.at(at) != 0; at += query[at] + 1) {
    name += (name.empty() ? "" : ".") + query.substr(at + 1, query[at]);
  }
  const std::lock_guard lock(mutex_);
  const std::vector<std::string>& addresses = zone_[name];
  const int family = query.at(at + 2) == 1 ? AF_INET : AF_INET6;
  if (silent && family != healthy_family) return "";
  const bool fails =
      (failing && family != healthy_family) || addresses == std::vector<std::string>{kFails};
  // The header says "failure", "no such name" or "no error", and the question is repeated after it.
  const char* flags = fails ? "\x85\x82" : addresses.empty() ? "\x85\x83" : "\x85\x80";
  std::string reply =
      query.substr(0, 2) + flags + "\0\1\0\0\0\0\0\0"s + query.substr(12, at + 5 - 12);
  for (const std::string& address : addresses) {
    std::string ip(family == AF_INET ? 4 : 16, '\0');
    if (fails || inet_pton(family, address.c_str(), ip.data()) != 1) continue;
    reply +=
        "\xC0\x0C"s + query.substr(at + 1, 4) + "\0\0\0\0\0"s + static_cast<char>(ip.size()) + ip;
    ++reply[7];
  }
  return reply;
}

}  // namespace redial::test
