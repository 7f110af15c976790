#ifndef REDIAL_SUPERVISOR_FIRST_WAIT_H_
#define REDIAL_SUPERVISOR_FIRST_WAIT_H_

#include <cstdint>

#include "diagnosis/report.h"

namespace redial::internal {

// The time limit on the first wait of a channel that joined a shared connection while that
// connection was not ready. The supervisor's own wait began earlier, so its timeout would expire
// too soon for this channel.
//
// Each `report` here is the shared connection's.
struct FirstWait {
  Time began;
  Time ends_at;
  int64_t times_ready = 0;  // the report's count when this wait began

  // Whether this limit still applies. Returns false once the connection has become ready, has met a
  // fault that waiting cannot cure, or has ended. The supervisor's limit then applies to this
  // channel too.
  bool IsInForce(const Report& report) const {
    return report.times_ready == times_ready && report.stopped != StopReason::kIncurable &&
           report.admission != Admission::kEnded;
  }

  // Whether the time is up. A wait must end with a diagnosis, so it runs past `ends_at` until the
  // report has a failure.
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
