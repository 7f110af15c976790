#ifndef REDIAL_TESTS_SUPPORT_PROCESS_H_
#define REDIAL_TESTS_SUPPORT_PROCESS_H_

#include <sys/types.h>

#include <string>
#include <vector>

#include <absl/time/time.h>

namespace redial::test {

// A child process, with its standard input and output on a socket. Destroying it kills it.
class Process {
 public:
  explicit Process(std::vector<std::string> command);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void WriteLine(const std::string& line) const;
  // Empty at the end of the output.
  std::string ReadLine() const;
  // Reads the rest of the output, and gives the exit code, or 128 plus the signal.
  int Finish(std::string* output = nullptr);
  void Signal(int number) const;
  void Kill();

 private:
  pid_t pid_ = 0;
  int fd_ = -1;
};

// echo_server, loaded and ready to listen.
class ServerProcess : public Process {
 public:
  explicit ServerProcess(const std::string& address, const std::string& journal = "");
  // Gives the monotonic time at which it had begun to serve.
  absl::Duration Listen() const;
};

}  // namespace redial::test

#endif  // REDIAL_TESTS_SUPPORT_PROCESS_H_
