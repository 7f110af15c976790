#ifndef REDIAL_DIAGNOSIS_REPORT_H_
#define REDIAL_DIAGNOSIS_REPORT_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "redial/diagnosis.h"
#include "route/address.h"
#include "runtime/system.h"

namespace redial::internal {

// How things stand for calls. Each of the later ones is too much for more kinds of call.
enum class Admission {
  kOpen,          // calls go through
  kFirstAttempt,  // every call waits
  kOutage,        // an attempt has failed, so a call that would not wait fails
  kGaveUp,        // the wait is over, so only a call that set wait_for_ready waits
  kEnded,         // every call fails
};

// All that a supervisor tells the other threads.
struct Report {
  Admission admission = Admission::kFirstAttempt;
  bool ready = false;
  std::optional<Address> peer;  // while connected, if it is known
  std::string warning;          // while ready

  // The latest wait: the first, or the one that followed a lost connection.
  Time began;
  std::optional<Time> ended;  // by being ready, or by stopping
  int64_t attempts = 0;
  int64_t attempts_until_stopped = 0;
  std::optional<StopReason> stopped;
  std::shared_ptr<const Diagnosis> failure;  // null until one is understood
  bool is_outage = false;                    // it is counted in `outages`, and is not over

  // Since the connection was opened.
  int64_t total_attempts = 0;
  int64_t connections = 0;  // that calls were let through to
  int64_t times_ready = 0;
  int64_t outages = 0;
  absl::Duration past_downtime;
  std::map<Cause, int64_t> failed_attempts;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_REPORT_H_
