#ifndef REDIAL_SUPERVISOR_FIRST_WAIT_H_
#define REDIAL_SUPERVISOR_FIRST_WAIT_H_

#include <cstdint>

#include "diagnosis/report.h"

namespace redial::internal {

// The first wait of a channel that joined a shared connection while its server was away. The
// supervisor's own wait began earlier, so its budget would end at the wrong time for this channel.
//
// Each `report` here is the shared connection's.
struct FirstWait {
  Time began;
  Time ends_at;
  int64_t times_ready = 0;  // the report's count when this wait began

  // False once the server has come, or has shown a fault that waiting cannot cure. The supervisor's
  // budget then applies to this channel too.
  bool IsInForce(const Report& report) const {
    return report.times_ready == times_ready && report.stopped != StopReason::kIncurable &&
           report.admission != Admission::kEnded;
  }

  // A wait never ends without a cause, so it may run past `ends_at` until there is one.
  bool IsSpent(const Report& report, Time now) const { return now >= ends_at && report.failure; }

  // The report as it would be if the channel had a connection of its own.
  Report ApplyTo(Report report, Time now) const {
    if (!IsInForce(report)) return report;
    report.began = began;
    report.times_ready = 0;
    report.attempts_until_stopped = report.attempts;
    report.stopped.reset();
    report.ended.reset();
    if (IsSpent(report, now)) {
      report.stopped = StopReason::kTimeout;
      report.ended = ends_at;
    }
    return report;
  }
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_FIRST_WAIT_H_
