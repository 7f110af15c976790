#include "support/network.h"

#include <arpa/inet.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <iostream>

#include <absl/strings/str_cat.h>

#include "support/process.h"
#include "support/testing.h"

namespace redial::test {
namespace {
constexpr const char* kTools = "PATH=$PATH:/usr/sbin:/sbin; ";
}  // namespace

bool InOwnNetwork() { return std::getenv("REDIAL_TEST_OWN_NETWORK") != nullptr; }

bool CanMakeNetwork() {
  const std::string trial =
      absl::StrCat(kTools, "unshare -rnm sh -c 'ip link set lo up && nft add table inet t && ",
                   "mount --bind /dev/null /etc/resolv.conf' 2>&1");
  std::string output;
  const bool can = Process({"sh", "-c", trial}).Finish(&output) == 0;
  EXPECT_TRUE(can || std::getenv("REDIAL_TEST_NO_SKIPS") == nullptr) << output;
  return can;
}

void RerunInOwnNetwork() {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  const TempDirectory directory;
  const std::string script = absl::StrCat(
      kTools, "exec 2>&1; set -e; ip link set lo up; ip address add ", kHostA,
      " dev lo; ip address add ", kHostB, " dev lo; mount --bind \"$1\" /etc/hosts; ",
      R"(mount --bind "$2" /etc/resolv.conf; REDIAL_TEST_OWN_NETWORK=1 exec "$3" "$4")");
  std::string output;
  const int code =
      Process({"unshare", "-rnm", "sh", "-c", script, "sh",
               directory.Write("hosts", "127.0.0.1 localhost\n"),
               directory.Write("resolv.conf", "nameserver 127.0.0.1\n"),
               std::filesystem::read_symlink("/proc/self/exe"),
               absl::StrCat("--gtest_filter=", test.test_suite_name(), ".", test.name())})
          .Finish(&output);
  EXPECT_EQ(code, 0) << output;
  EXPECT_THAT(output, testing::HasSubstr("1 test from"));
  if (code == 0) std::cout << output;
}

void Firewall(const std::string& rule) {
  ASSERT_TRUE(InOwnNetwork());
  Shell(absl::StrCat("nft 'add table inet t; add chain inet t i { type filter hook input priority ",
                     "0; }; flush chain inet t i", rule.empty() ? "" : "; add rule inet t i ", rule,
                     "'"));
}

NameServer::NameServer() : fd_(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)) {
  const sockaddr_in address{AF_INET, htons(53), {htonl(INADDR_LOOPBACK)}, {}};
  EXPECT_TRUE(InOwnNetwork() &&
              bind(fd_, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0);
  thread_ = std::thread([this] {
    std::array<char, 512> query;
    sockaddr_in client{};
    socklen_t size = sizeof(client);
    auto* from = reinterpret_cast<sockaddr*>(&client);
    for (ssize_t got = 0; (got = recvfrom(fd_, query.data(), query.size(), 0, from, &size)) > 0;) {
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
