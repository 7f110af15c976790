#ifndef REDIAL_TESTS_SUPPORT_NETWORK_H_
#define REDIAL_TESTS_SUPPORT_NETWORK_H_

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

// Begins a test that needs a network of its own. The test runs again in fresh namespaces, where
// kHostA and kHostB are this machine and the name server is 127.0.0.1.
#define REQUIRE_OWN_NETWORK()                                               \
  if (!::redial::test::InOwnNetwork()) {                                    \
    if (!::redial::test::CanMakeNetwork()) {                                \
      GTEST_SKIP() << "needs ip, nft, and permission to run: unshare -rnm"; \
    }                                                                       \
    return ::redial::test::RerunInOwnNetwork();                             \
  }

namespace redial::test {

constexpr const char* kHostA = "192.0.2.10";
constexpr const char* kHostB = "192.0.2.11";

bool InOwnNetwork();
// With REDIAL_TEST_NO_SKIPS set, a machine that cannot fails the test.
bool CanMakeNetwork();
void RerunInOwnNetwork();

// Replaces the nftables rule for incoming packets. Empty: none.
void Firewall(const std::string& rule);

// The name server of the test's own network.
class NameServer {
 public:
  NameServer();
  NameServer(const NameServer&) = delete;
  NameServer& operator=(const NameServer&) = delete;
  ~NameServer();

  void Set(const std::string& name, const std::vector<std::string>& addresses);
  // As a name's address, this makes questions about it fail.
  static constexpr const char* kFails = "fails";
  std::atomic<bool> silent = false;
  std::atomic<bool> failing = false;
  std::atomic<int> healthy_family = 0;  // questions about it are spared those two

 private:
  // Empty for silence.
  std::string Reply(const std::string& query);

  int fd_;
  std::mutex mutex_;
  std::map<std::string, std::vector<std::string>> zone_;
  std::thread thread_;
};

}  // namespace redial::test

#endif  // REDIAL_TESTS_SUPPORT_NETWORK_H_
