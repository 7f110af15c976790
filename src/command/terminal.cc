#include "command/terminal.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstdlib>
#include <string_view>

namespace redial::command {
namespace {

constexpr int kWaitForReaderMs = 500;
constexpr unsigned kSecondsToReport = 2;

volatile std::sig_atomic_t interruption = 0;

void OnInterruption(int number) {
  if (interruption != 0) return;
  interruption = number;
  // Printing the results can block on a full pipe, so an alarm ends the process regardless.
  std::signal(SIGALRM, [](int /*alarm*/) { DieOfInterruption(); });
  alarm(kSecondsToReport);
}

}  // namespace

bool IsTerminal(int fd) {
  const char* term = std::getenv("TERM");
  return isatty(fd) != 0 && (term == nullptr || std::string_view(term) != "dumb");
}

bool WantsColour(int fd) {
  const char* no_colour = std::getenv("NO_COLOR");
  return IsTerminal(fd) && (no_colour == nullptr || *no_colour == '\0');
}

void WriteError(const std::string& text) {
  static bool stuck = false;
  for (size_t done = 0; done < text.size();) {
    pollfd room{STDERR_FILENO, POLLOUT, 0};
    stuck = poll(&room, 1, stuck ? 0 : kWaitForReaderMs) == 0;
    const ssize_t size =
        stuck ? -1
              : write(STDERR_FILENO, &text[done], std::min<size_t>(text.size() - done, PIPE_BUF));
    if (size < 0) return;
    done += size;
  }
}

void Complain(const std::string& message) { WriteError("redial: " + message + "\n"); }

void CatchInterruptions() {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, OnInterruption);
}

int Interruption() { return interruption; }

void DieOfInterruption() {
  std::signal(interruption, SIG_DFL);
  std::raise(interruption);
  // This is reached if we are process 1 of a container, which is not killed by its own signals.
  _exit(128 + interruption);
}

}  // namespace redial::command
