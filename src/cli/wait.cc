#include "cli/wait.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <iostream>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>

namespace redial::cli {
namespace {

using Clock = std::chrono::steady_clock;
constexpr const char* kEraseLine = "\r\033[K";
constexpr absl::Duration kTick = absl::Milliseconds(50);

volatile std::sig_atomic_t interruption = 0;

// Each log line first erases the status line, which the next tick draws again.
std::shared_ptr<spdlog::logger> TerminalLogger(bool json) {
  const auto mode =
      WantsColour(STDERR_FILENO) ? spdlog::color_mode::always : spdlog::color_mode::never;
  auto logger = std::make_shared<spdlog::logger>(
      "redial", std::make_shared<spdlog::sinks::ansicolor_stderr_sink_mt>(mode));
  logger->set_pattern(absl::StrCat(kEraseLine, json ? "%v" : "%H:%M:%S.%e %^%l%$ %v"));
  return logger;
}

void DrawStatus(const Diagnosis& diagnosis, size_t others, absl::Duration timeout) {
  std::string line = absl::StrCat("waiting for ", diagnosis.target);
  if (others > 0) absl::StrAppend(&line, " and ", others, " more");
  if (diagnosis.cause) absl::StrAppend(&line, ": ", std::string(Name(*diagnosis.cause)));
  absl::StrAppend(&line, ", attempt ", diagnosis.attempts);
  if (timeout != absl::InfiniteDuration() && timeout > diagnosis.elapsed) {
    absl::StrAppend(&line, ", ",
                    absl::FormatDuration(absl::Ceil(timeout - diagnosis.elapsed, absl::Seconds(1))),
                    " left");
  }
  winsize window{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  // A line that wraps cannot be erased. The end of it is the part that changes.
  const size_t width = window.ws_col > 1 ? window.ws_col - 1 : line.size();
  std::cerr << kEraseLine + line.substr(line.size() - std::min(line.size(), width));
}

// Unset while the first wait goes on.
std::optional<Result> Settled(const Connection& connection) {
  const absl::Status status = connection.Wait(absl::ZeroDuration());
  if (absl::IsDeadlineExceeded(status)) return std::nullopt;
  if (!status.ok()) return Result{false, GetDiagnosis(status).value_or(Diagnosis{}), std::nullopt};
  Diagnosis diagnosis = connection.diagnosis();
  if (diagnosis.address.empty()) return std::nullopt;  // lost again already
  return Result{true, std::move(diagnosis), connection.recipe()};
}

// Until every wait has ended. One that is beyond cure leaves the others a second to show a cause.
void Follow(const std::vector<Connection>& connections, absl::Duration timeout, bool live,
            std::vector<std::optional<Result>>& results) {
  const Clock::time_point began = Clock::now();
  // A server that keeps dropping its connections renews the library's wait, but not this one.
  absl::Duration limit = timeout + Options{}.attempt_timeout + absl::Seconds(1);
  for (absl::Duration elapsed; interruption == 0 && elapsed < limit;
       elapsed = absl::FromChrono(Clock::now() - began)) {
    std::vector<const Connection*> waiting;
    for (size_t i = 0; i < connections.size(); ++i) {
      if (!results[i] && (results[i] = Settled(connections[i]))) connections[i].Close();
      if (!results[i]) {
        waiting.push_back(&connections[i]);
      } else if (results[i]->diagnosis.stopped == StopReason::kIncurable) {
        limit = std::min(limit, elapsed + absl::Seconds(1));
      }
    }
    if (waiting.empty()) return;
    if (absl::IsDeadlineExceeded(waiting[0]->Wait(kTick)) && live) {
      DrawStatus(waiting[0]->diagnosis(), waiting.size() - 1, timeout);
    }
  }
}

}  // namespace

absl::StatusOr<std::vector<Result>> Wait(const Request& request) {
  for (const int number : {SIGINT, SIGTERM}) {
    std::signal(number, [](int received) { interruption = received; });
  }
  const bool live = IsTerminal(STDERR_FILENO);
  Options options = request.options;
  if (live) options.log.logger = TerminalLogger(request.json);
  std::vector<Connection> connections;
  for (const std::string& target : request.targets) {
    absl::StatusOr<Connection> connection = Connection::Open(target, options);
    if (!connection.ok()) return connection.status();
    connections.push_back(*std::move(connection));
  }

  std::vector<std::optional<Result>> settled(connections.size());
  Follow(connections, options.timeout, live, settled);
  if (live) std::cerr << kEraseLine;
  std::vector<Result> results;
  for (size_t i = 0; i < connections.size(); ++i) {
    connections[i].Close();
    results.push_back(settled[i].value_or(Result{false, connections[i].diagnosis(), std::nullopt}));
    if (!results[i].ready) results[i].diagnosis.address.clear();
    if (settled[i] || request.json) continue;
    const Diagnosis& diagnosis = results[i].diagnosis;
    std::cerr << "redial: stopped waiting for " << diagnosis.target;
    if (diagnosis.cause) std::cerr << ": " << Name(*diagnosis.cause) << ": " << diagnosis.hint;
    std::cerr << "\n";
  }
  return results;
}

int Interruption() { return interruption; }

}  // namespace redial::cli
