#ifndef REDIAL_TESTS_SUPPORT_NAME_SERVER_H_
#define REDIAL_TESTS_SUPPORT_NAME_SERVER_H_

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace redial::test {

// Whether this process runs under own_network.sh, where these two are this machine.
bool InOwnNetwork();
constexpr const char* kHostA = "192.0.2.10";
constexpr const char* kHostB = "192.0.2.11";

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
  std::atomic<int> questions = 0;
  std::mutex answering;  // answers are delayed while a test holds it

 private:
  // Empty for silence.
  std::string Reply(const std::string& query);

  int fd_;
  std::mutex mutex_;
  std::map<std::string, std::vector<std::string>> zone_;
  std::thread thread_;
};

}  // namespace redial::test

#endif  // REDIAL_TESTS_SUPPORT_NAME_SERVER_H_
