#ifndef REDIAL_SUPERVISOR_FIRST_WAIT_H_
#define REDIAL_SUPERVISOR_FIRST_WAIT_H_

#include <cstdint>

#include "diagnosis/report.h"

namespace redial::internal {

// The timeout of a channel that joined a shared connection while that connection was not ready. The
// connection's supervisor started its own timeout earlier, so the supervisor's timeout would expire
// too soon for this channel.
//
// Each `report` parameter below is the state of the shared connection, as its supervisor reports
// it.
struct FirstWait {
  Time began;
  Time ends_at;
  // The value of Report::times_ready when this wait began.
  int64_t times_ready = 0;

  // Whether this channel still has its own timeout. Returns false once the shared connection has
  // become ready, has met a fault that waiting cannot cure, or has ended. From then on, the channel
  // uses the shared connection's timeout.
  bool IsInForce(const Report& report) const {
    return report.times_ready == times_ready && report.stopped != StopReason::kIncurable &&
           report.admission != Admission::kEnded;
  }

  // Returns true if this timeout has expired. A timeout must come with a diagnosis, so it does not
  // count as expired, even after `ends_at`, until `report` contains a failure.
  bool IsSpent(const Report& report, Time now) const { return now >= ends_at && report.failure; }

  // `report` describes a shared connection, whose timeout began before this channel joined. Returns
  // a copy that uses this channel's own start time and deadline instead. For example, the copy says
  // "timed out" only after `ends_at`, even if the shared timeout expired earlier.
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
