#ifndef REDIAL_DIAGNOSIS_REPORT_H_
#define REDIAL_DIAGNOSIS_REPORT_H_

#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "options/waiting.h"
#include "redial/diagnosis.h"
#include "route/address.h"
#include "runtime/system.h"

namespace redial::internal {

enum class Admission {
  kOpen,     // calls go through
  kWaiting,  // calls wait or fail, as Cutoffs says
  kEnded,    // every call fails
};

// Which calls have waited long enough. A driver numbers the calls that find no connection, from 1.
// Each field is the number of the last call that must end, among those of one kind of Patience.
struct Cutoffs {
  static constexpr int64_t kEveryCall = std::numeric_limits<int64_t>::max();

  int64_t one_attempt = 0;
  int64_t budget = 0;

  bool Ends(Patience patience, int64_t call_number) const {
    if (patience == Patience::kDeadline) return false;
    return call_number <= (patience == Patience::kBudget ? budget : one_attempt);
  }
  bool operator==(const Cutoffs& other) const {
    return one_attempt == other.one_attempt && budget == other.budget;
  }
};

// The state of one connection, as its supervisor publishes it for other threads.
struct Report {
  Admission admission = Admission::kWaiting;
  Cutoffs cutoffs;
  bool ready = false;
  std::optional<Address> peer;  // while connected, if it is known
  std::string warning;          // while ready

  // The fields in this group describe the latest wait for a connection: the first wait, or the one
  // that followed a lost connection.
  Time began;
  // When the wait ended, because the connection became ready or the wait was stopped.
  std::optional<Time> ended;
  int64_t attempts = 0;
  int64_t attempts_until_stopped = 0;
  std::optional<StopReason> stopped;
  std::shared_ptr<const Diagnosis> failure;  // null until one is understood
  // True if this wait is counted in `outages`, and is not over.
  bool is_outage = false;

  // The fields in this group are totals since the connection was opened.
  int64_t total_attempts = 0;
  int64_t connections = 0;  // counts only those on which calls were allowed
  int64_t times_ready = 0;
  int64_t outages = 0;
  absl::Duration past_downtime;
  std::map<Cause, int64_t> failed_attempts;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_REPORT_H_
