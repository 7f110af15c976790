#include "cli/wait.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>

#include "cli/terminal.h"

namespace redial::cli {
namespace {

using Clock = std::chrono::steady_clock;
constexpr const char* kEraseLine = "\r\033[K";
constexpr absl::Duration kTick = absl::Milliseconds(50);
constexpr absl::Duration kLongestTick = absl::Milliseconds(300);
// Once one target is beyond cure, the rest get this long to show their causes.
constexpr absl::Duration kWaitForOtherCauses = absl::Seconds(1);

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
  WriteError(kEraseLine + line.substr(line.size() - std::min(line.size(), width)));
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

// Counts the time for which the process has been running, so that a suspension uses none up.
class RunningTime {
 public:
  absl::Duration Read() {
    const Clock::time_point now = Clock::now();
    return total_ += std::min(absl::FromChrono(now - std::exchange(last_, now)), kLongestTick);
  }

 private:
  Clock::time_point last_ = Clock::now();
  absl::Duration total_;
};

// A server that keeps dropping its connections renews the library's wait, but not the command's.
absl::Duration OverallLimit(const Options& options) {
  return options.timeout + options.attempt_timeout + kWaitForOtherCauses;
}

// Until every wait has ended.
void FollowAll(const std::vector<Connection>& connections, const Options& options, bool live,
               std::vector<std::optional<Result>>& results) {
  absl::Duration limit = OverallLimit(options);
  RunningTime elapsed;
  for (size_t first = 0; Interruption() == 0 && elapsed.Read() < limit;) {
    size_t waiting = 0;
    for (size_t i = first; i < connections.size(); ++i) {
      if (!results[i] && (results[i] = Settled(connections[i]))) {
        connections[i].Close();
        if (results[i]->diagnosis.stopped == StopReason::kIncurable)
          limit = std::min(limit, elapsed.Read() + kWaitForOtherCauses);
      }
      if (!results[i] && waiting++ == 0) first = i;
    }
    if (waiting == 0) return;
    if (absl::IsDeadlineExceeded(connections[first].Wait(kTick)) && live) {
      DrawStatus(connections[first].diagnosis(), waiting - 1, options.timeout);
    }
  }
}

// Until one is ready, or every wait has ended.
std::optional<Result> FollowAny(const Group& group, const Options& options, bool live) {
  const std::vector<Connection>& connections = group.connections();
  for (RunningTime elapsed; Interruption() == 0 && elapsed.Read() < OverallLimit(options);) {
    // Longer than the library gives an earlier target to overtake a later one.
    const absl::StatusOr<size_t> index = group.WaitAny(kLongestTick);
    if (!index.ok() && !absl::IsDeadlineExceeded(index.status())) break;
    if (std::optional<Result> result = index.ok() ? Settled(connections[*index]) : std::nullopt)
      return result;
    if (live) DrawStatus(connections[0].diagnosis(), connections.size() - 1, options.timeout);
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<std::vector<Result>> Wait(const Request& request) {
  CatchInterruptions();
  const bool live = IsTerminal(STDERR_FILENO);
  Options options = request.options;
  if (live) options.log.logger = TerminalLogger(request.json);
  const absl::StatusOr<Group> group = Group::Open(request.targets, options);
  if (!group.ok()) return group.status();
  const std::vector<Connection>& connections = group->connections();

  std::vector<std::optional<Result>> settled(connections.size());
  std::optional<Result> chosen;
  if (request.any) {
    chosen = FollowAny(*group, options, live);
    if (!chosen) std::transform(connections.begin(), connections.end(), settled.begin(), Settled);
  } else {
    FollowAll(connections, options, live, settled);
  }
  if (live) WriteError(kEraseLine);
  group->Close();
  if (chosen && chosen->ready) return std::vector{*chosen};

  std::vector<Result> results;
  for (size_t i = 0; i < connections.size(); ++i) {
    results.push_back(settled[i].value_or(Result{false, connections[i].diagnosis(), std::nullopt}));
    if (!results[i].ready) results[i].diagnosis.address.clear();
    if (settled[i] || request.json) continue;
    const Diagnosis& diagnosis = results[i].diagnosis;
    Complain("stopped waiting for " + diagnosis.target +
             (diagnosis.cause
                  ? absl::StrCat(": ", std::string(Name(*diagnosis.cause)), ": ", diagnosis.hint)
                  : ""));
  }
  return results;
}

}  // namespace redial::cli
