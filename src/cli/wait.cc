#include "cli/wait.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <map>
#include <thread>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>

#include "cli/terminal.h"
#include "runtime/mutex.h"

namespace redial::cli {
namespace {

constexpr const char* kEraseLine = "\r\033[K";
constexpr auto kTick = std::chrono::milliseconds(50);

// Each log line first erases the status line, which the next tick draws again.
std::shared_ptr<spdlog::logger> TerminalLogger(bool json) {
  const auto mode =
      WantsColour(STDERR_FILENO) ? spdlog::color_mode::always : spdlog::color_mode::never;
  auto logger = std::make_shared<spdlog::logger>(
      "redial", std::make_shared<spdlog::sinks::ansicolor_stderr_sink_mt>(mode));
  logger->set_pattern(absl::StrCat(kEraseLine, json ? "%v" : "%H:%M:%S.%e %^%l%$ %v"));
  return logger;
}

void DrawStatus(const std::vector<Connection>& connections, absl::Duration timeout) {
  const auto is_missing = [](const Connection& one) {
    return one.state() != Connection::State::kReady;
  };
  const auto first = std::find_if(connections.begin(), connections.end(), is_missing);
  if (first == connections.end()) return;
  const auto others = std::count_if(first + 1, connections.end(), is_missing);
  const Diagnosis diagnosis = first->diagnosis();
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

// While it lives, draws the status line and closes the group on an interruption.
class Ticker {
 public:
  Ticker(const Group& group, absl::Duration timeout, bool live)
      : thread_([=, stop = stop_.get_future()] {
          while (stop.wait_for(kTick) == std::future_status::timeout) {
            if (Interruption() != 0) return group.Close();
            if (live) DrawStatus(group.connections(), timeout);
          }
        }) {}
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;
  ~Ticker() {
    stop_.set_value();
    thread_.join();
  }

 private:
  std::promise<void> stop_;
  std::thread thread_;
};

// What each target's latest connection looked like. It may be gone by the time that all are ready.
class Arrivals {
 public:
  void Note(const Event& event) {
    if (event.type != Event::Type::kReady && event.type != Event::Type::kRecovered) return;
    const internal::MutexLock lock(mutex_);
    events_[event.target] = event;
  }

  Result ResultOf(const Connection& connection) {
    Diagnosis ready;
    ready.target = connection.diagnosis().target;
    const internal::MutexLock lock(mutex_);
    const Event& event = events_[ready.target];
    ready.address = event.address;
    ready.addresses = {{event.address, std::nullopt, "works", {}}};
    ready.warning = event.warning;
    ready.attempts = event.attempt;
    ready.elapsed = event.elapsed;
    return {true, std::move(ready), connection.recipe()};
  }

 private:
  internal::Mutex mutex_;
  std::map<std::string, Event> events_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::vector<Result>> Wait(const Request& request) {
  CatchInterruptions();
  const bool live = IsTerminal(STDERR_FILENO);
  Options options = request.options;
  if (live) options.log.logger = TerminalLogger(request.json);
  const auto arrivals = std::make_shared<Arrivals>();
  options.on_event = [arrivals](const Event& event) { arrivals->Note(event); };
  const absl::StatusOr<Group> group = Group::Open(request.targets, options);
  if (!group.ok()) return group.status();
  const std::vector<Connection>& connections = group->connections();

  std::optional<Ticker> ticker(std::in_place, *group, options.timeout, live);
  const absl::StatusOr<size_t> chosen = request.any ? group->WaitAny() : absl::StatusOr<size_t>(0);
  const absl::Status status = request.any ? chosen.status() : group->WaitAll();
  ticker.reset();
  if (live) WriteError(kEraseLine);
  group->Close();  // which delivers the events
  if (request.any && chosen.ok()) return std::vector{arrivals->ResultOf(connections[*chosen])};

  std::vector<Result> results;
  const std::vector<Diagnosis> all_missing = GetDiagnoses(status);
  auto missing = all_missing.begin();
  for (const Connection& connection : connections) {
    if (missing == all_missing.end() || missing->target != connection.diagnosis().target) {
      results.push_back(arrivals->ResultOf(connection));
      continue;
    }
    Diagnosis& why = results.emplace_back(Result{false, *missing++, std::nullopt}).diagnosis;
    why.address.clear();
    // The log has told of each wait that ended by itself.
    if (!why.stopped) why.stopped = StopReason::kClosed;
    if (why.stopped != StopReason::kClosed || request.json) continue;
    Complain("stopped waiting for " + why.target +
             (why.cause ? absl::StrCat(": ", std::string(Name(*why.cause)), ": ", why.hint) : ""));
  }
  return results;
}

}  // namespace redial::cli
