#ifndef REDIAL_SUPERVISOR_METRICS_H_
#define REDIAL_SUPERVISOR_METRICS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "redial/diagnosis.h"
#include "runtime/loop.h"

// The counters of all of a process's connections. Thread-safe.
namespace redial::internal {

// Counts of a connection's RPCs: those waiting for it now, all that have ever waited, and those
// that failed while waiting.
struct CallCounts {
  int64_t waiting = 0;
  int64_t waited = 0;
  int64_t failed_waiting = 0;
};

struct Counters {
  int64_t up = 0;
  int64_t attempts = 0;
  int64_t connections = 0;
  int64_t outages = 0;
  absl::Duration downtime;
  CallCounts calls;
  std::map<Cause, int64_t> failed_attempts;
  // Counts only the failed calls that redial could explain.
  std::map<Cause, int64_t> failed_calls;
};

// Adds a connection to the metrics. Each MetricsText() calls `read`, until the returned Job is
// destroyed. The connection's final totals then stay in the metrics.
Job AddToMetrics(const std::string& target, std::function<Counters()> read);

// Returns the metrics in Prometheus's text format, summed by target.
std::string MetricsText();

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_METRICS_H_
