#ifndef REDIAL_TESTS_SUPPORT_SOCKETS_H_
#define REDIAL_TESTS_SUPPORT_SOCKETS_H_

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include <absl/time/time.h>

namespace redial::test {

// The monotonic clock, which all processes on the machine share.
absl::Duration Monotonic();

// A port that the system picked. It refuses connections until a server binds it, and nothing else
// is given it in the meantime.
class Port {
 public:
  Port();
  Port(const Port&) = delete;
  Port& operator=(const Port&) = delete;
  ~Port();

  int number() const { return number_; }
  std::string On(const std::string& host) const { return host + ":" + std::to_string(number_); }
  std::string v4() const { return On("127.0.0.1"); }
  std::string v6() const { return On("[::1]"); }

 private:
  int fd_;
  int number_;
};

// A bare TCP server. Each connection gets a thread, and is closed when `handle` returns.
class TcpServer {
 public:
  using Handler = std::function<void(int fd)>;

  TcpServer(const std::string& host, int port, Handler handle);
  TcpServer(const TcpServer&) = delete;
  TcpServer& operator=(const TcpServer&) = delete;
  ~TcpServer();

  size_t accepted() const;

 private:
  void Accept();

  const Handler handle_;
  int fd_;
  mutable std::mutex mutex_;
  std::vector<int> peers_;
  std::vector<std::thread> handlers_;
  std::thread acceptor_;
};

// One read. Empty at the end of the stream.
std::string Receive(int fd);
void Send(int fd, const std::string& bytes);

void HangUp(int fd);
void StaySilent(int fd);
TcpServer::Handler Answer(const std::string& bytes);
// Copies both ways between `fd` and 127.0.0.1:port.
void Forward(int fd, int port);

int CountDescriptors(const std::string& kind = "");
int CountThreads();

}  // namespace redial::test

#endif  // REDIAL_TESTS_SUPPORT_SOCKETS_H_
