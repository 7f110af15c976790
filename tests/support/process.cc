#include "support/process.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <stdexcept>
#include <utility>

#include "support/sockets.h"

namespace redial::test {

Process::Process(std::vector<std::string> command) {
  std::array<int, 2> ends{};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  std::vector<char*> words(command.size() + 1);
  std::transform(command.begin(), command.end(), words.begin(),
                 [](std::string& word) { return word.data(); });
  const int error =
      posix_spawnp(&pid_, command.at(0).c_str(), &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  fd_ = ends[0];
  if (error != 0) throw std::runtime_error("cannot run " + command[0]);
}

Process::~Process() {
  Kill();
  close(fd_);
}

void Process::WriteLine(const std::string& line) const { Send(fd_, line + "\n"); }

std::string Process::ReadLine() const {
  std::string line;
  for (char c = 0; read(fd_, &c, 1) == 1 && c != '\n';) line += c;
  return line;
}

int Process::Finish(std::string* output) {
  for (std::string bytes; !(bytes = Receive(fd_)).empty();) {
    if (output != nullptr) *output += bytes;
  }
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void Process::Signal(int number) const {
  // To kill(), 0 means every process in the group.
  if (pid_ == 0) throw std::logic_error("the process has already ended");
  kill(pid_, number);
}

void Process::Kill() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), nullptr, 0);
}

ServerProcess::ServerProcess(const std::string& address, const std::string& journal)
    : Process(journal.empty() ? std::vector<std::string>{ECHO_SERVER, address}
                              : std::vector<std::string>{ECHO_SERVER, address, journal}) {
  if (ReadLine() != "loaded") throw std::runtime_error("echo_server did not start");
}

absl::Duration ServerProcess::Listen() const {
  WriteLine("listen");
  return absl::Nanoseconds(std::stoll(ReadLine()));
}

}  // namespace redial::test
