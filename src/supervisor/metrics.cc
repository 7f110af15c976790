#include "supervisor/metrics.h"

#include <array>
#include <list>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>

#include "runtime/mutex.h"

namespace redial::internal {
namespace {

// A target's totals are kept after its connections close. To bound memory, targets beyond this many
// share the label "other".
constexpr size_t kMostTargetLabels = 10000;

using ByTarget = std::map<std::string, Counters>;

struct Registry {
  struct Open {
    // The entry for this connection's target in Registry::closed.
    ByTarget::iterator closed;
    std::function<Counters()> read;
  };

  static Registry& Get() {
    static auto* const kRegistry = new Registry;
    return *kRegistry;
  }

  Mutex mutex;
  // For each target, the totals of the connections that have been closed.
  ByTarget closed ABSL_GUARDED_BY(mutex);
  std::list<Open> open ABSL_GUARDED_BY(mutex);
};

void Add(Counters& sum, const Counters& one) {
  sum.up += one.up;
  sum.attempts += one.attempts;
  sum.connections += one.connections;
  sum.outages += one.outages;
  sum.downtime += one.downtime;
  sum.calls.waiting += one.calls.waiting;
  sum.calls.waited += one.calls.waited;
  sum.calls.failed_waiting += one.calls.failed_waiting;
  for (const auto& [cause, count] : one.failed_attempts) sum.failed_attempts[cause] += count;
  for (const auto& [cause, count] : one.failed_calls) sum.failed_calls[cause] += count;
}

ByTarget ReadAll() {
  Registry& registry = Registry::Get();
  const MutexLock lock(registry.mutex);
  ByTarget all = registry.closed;
  for (const Registry::Open& one : registry.open) Add(all[one.closed->first], one.read());
  return all;
}

// The Prometheus samples of one metric for one target. A key is the text that follows the `target`
// label, such as `,cause="refused"`, or "" if there is no other label. A value is the number.
using Samples = std::map<std::string, std::string>;

Samples One(int64_t value) { return {{"", absl::StrCat(value)}}; }

Samples ByCause(const std::map<Cause, int64_t>& counts) {
  Samples samples;
  for (const auto& [cause, count] : counts)
    samples[absl::StrCat(",cause=\"", std::string(Name(cause)), "\"")] = absl::StrCat(count);
  return samples;
}

struct Metric {
  const char* name;
  const char* type;
  const char* help;
  Samples (*read)(const Counters&);
};

constexpr std::array<Metric, 10> kMetrics = {{
    {"up", "gauge", "Channels that are ready now.", [](const Counters& c) { return One(c.up); }},
    {"calls_waiting", "gauge", "Calls that are waiting for the server now.",
     [](const Counters& c) { return One(c.calls.waiting); }},
    {"attempts_total", "counter", "Attempts to connect.",
     [](const Counters& c) { return One(c.attempts); }},
    {"attempts_failed_total", "counter", "Attempts that failed.",
     [](const Counters& c) { return ByCause(c.failed_attempts); }},
    {"connections_total", "counter", "Connections made.",
     [](const Counters& c) { return One(c.connections); }},
    {"outages_total", "counter", "Connections lost, and not replaced at the first attempt.",
     [](const Counters& c) { return One(c.outages); }},
    {"downtime_seconds_total", "counter", "Time spent in those outages.",
     [](const Counters& c) {
       return Samples{{"", absl::StrFormat("%.3f", absl::ToDoubleSeconds(c.downtime))}};
     }},
    {"calls_waited_total", "counter", "Calls that have had to wait for the server.",
     [](const Counters& c) { return One(c.calls.waited); }},
    {"calls_failed_waiting_total", "counter", "Calls that ended while they waited.",
     [](const Counters& c) { return One(c.calls.failed_waiting); }},
    {"calls_failed_total", "counter",
     "Calls that failed on a connection, for a cause that redial knows.",
     [](const Counters& c) { return ByCause(c.failed_calls); }},
}};

}  // namespace

Job AddToMetrics(const std::string& target, std::function<Counters()> read) {
  Registry& registry = Registry::Get();
  const MutexLock lock(registry.mutex);
  const bool has_label =
      registry.closed.size() < kMostTargetLabels || registry.closed.count(target) > 0;
  const auto closed = registry.closed.try_emplace(has_label ? target : "other").first;
  const auto entry = registry.open.insert(registry.open.end(), {closed, std::move(read)});
  return {nullptr, [&registry, entry](void* /*unused*/) {
            // Declared before the lock, so that `ended` is destroyed after the lock is released.
            std::list<Registry::Open> ended;
            const MutexLock leaving(registry.mutex);
            Counters last = entry->read();
            last.up = last.calls.waiting = 0;
            Add(entry->closed->second, last);
            ended.splice(ended.end(), registry.open, entry);
          }};
}

std::string MetricsText() {
  const ByTarget all = ReadAll();
  std::string text;
  for (const Metric& metric : kMetrics) {
    const std::string name = absl::StrCat("redial_", metric.name);
    absl::StrAppend(&text, "# HELP ", name, " ", metric.help, "\n# TYPE ", name, " ", metric.type,
                    "\n");
    for (const auto& [target, counters] : all) {
      const std::string label =
          absl::StrReplaceAll(target, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}});
      for (const auto& [labels, value] : metric.read(counters))
        absl::StrAppend(&text, name, "{target=\"", label, "\"", labels, "} ", value, "\n");
    }
  }
  return text;
}

}  // namespace redial::internal
