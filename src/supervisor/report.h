#ifndef REDIAL_SUPERVISOR_REPORT_H_
#define REDIAL_SUPERVISOR_REPORT_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "redial/diagnosis.h"
#include "route/address.h"
#include "runtime/system.h"

namespace redial::internal {

// What becomes of a call that begins now.
enum class Admission {
  kAdmit,
  kHold,
  kFail,
  kLeaveToGrpc,  // which has no address, so the call fails there unless it asked to wait
};

// All that a supervisor tells the other threads.
struct Report {
  Admission admission = Admission::kHold;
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
  int64_t disconnections = 0;  // of gRPC's transport
  int64_t outages = 0;
  absl::Duration past_downtime;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_REPORT_H_
