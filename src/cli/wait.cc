#include <algorithm>
#include <future>
#include <map>
#include <thread>

#include "cli/subcommands.h"
#include "command/status_line.h"
#include "command/terminal.h"
#include "diagnosis/print.h"
#include "runtime/mutex.h"

namespace redial::command {
namespace {

void DrawStatus(const Request& request, const std::vector<Connection>& connections) {
  const auto is_missing = [](const Connection& one) {
    return one.state() != Connection::State::kReady;
  };
  const auto first = std::find_if(connections.begin(), connections.end(), is_missing);
  if (first == connections.end()) return;
  DrawStatusLine(request, first->diagnosis(),
                 std::count_if(first + 1, connections.end(), is_missing));
}

// While this object exists, a background thread redraws the terminal's status line. If SIGINT or
// SIGTERM is caught, the thread closes `group`, which ends the wait for its targets.
class Ticker {
 public:
  Ticker(const Request& request, const Group& group)
      : thread_([&request, group, stop = stop_.get_future()] {
          const auto tick = absl::ToChronoMilliseconds(kRedrawStatusEvery);
          while (stop.wait_for(tick) == std::future_status::timeout) {
            if (Interruption() != 0) return group.Close();
            DrawStatus(request, group.connections());
          }
        }) {}
  Ticker(const Ticker&) = delete;
  Ticker& operator=(const Ticker&) = delete;
  ~Ticker() {
    stop_.set_value();
    thread_.join();
    EraseStatusLine();
  }

 private:
  std::promise<void> stop_;
  std::thread thread_;
};

internal::Json RecipeOf(const Connection& connection) {
  const std::optional<Recipe> recipe = connection.recipe();
  if (!recipe) return nullptr;
  return internal::RecipeToJson(recipe->target,
                                {recipe->arguments.begin(), recipe->arguments.end()}, recipe->tls);
}

// Remembers the latest kReady or kRecovered event of each target. The command prints one Result per
// target when the wait ends. By then, a target that became ready early may have disconnected again.
// So its Result is built from the remembered event, and not from its current state.
class Arrivals {
 public:
  void Note(const Event& event) {
    if (event.type != Event::Type::kReady && event.type != Event::Type::kRecovered) return;
    const internal::MutexLock lock(mutex_);
    events_[event.target] = event;
  }

  Result ResultOf(const Connection& connection) {
    const std::string target = connection.diagnosis().target;
    const internal::MutexLock lock(mutex_);
    return ResultOfArrival(events_[target], RecipeOf(connection));
  }

 private:
  internal::Mutex mutex_;
  std::map<std::string, Event> events_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::StatusOr<std::vector<Result>> Wait(const Request& request, Options options) {
  CatchInterruptions();
  options.log = LogBesideStatusLine(request);
  const auto arrivals = std::make_shared<Arrivals>();
  options.on_event = [arrivals](const Event& event) { arrivals->Note(event); };
  const absl::StatusOr<Group> group = Group::Open(request.targets, options);
  if (!group.ok()) return group.status();
  const std::vector<Connection>& connections = group->connections();

  std::optional<Ticker> ticker(std::in_place, request, *group);
  const absl::StatusOr<size_t> chosen = request.any ? group->WaitAny() : absl::StatusOr<size_t>(0);
  const absl::Status status = request.any ? chosen.status() : group->WaitAll();
  ticker.reset();
  // Close() delivers the pending events to on_event, so `arrivals` is up to date below.
  group->Close();
  if (request.any && chosen.ok()) return std::vector{arrivals->ResultOf(connections[*chosen])};

  std::vector<Result> results;
  const std::vector<Diagnosis> all_missing = GetDiagnoses(status);
  auto missing = all_missing.begin();
  for (const Connection& connection : connections) {
    const bool is_missing =
        missing != all_missing.end() && missing->target == connection.diagnosis().target;
    results.push_back(is_missing ? ResultOfAbsence(*missing++) : arrivals->ResultOf(connection));
  }
  return results;
}

}  // namespace redial::command
