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
  kOpen,  // calls go through
  // Calls wait for a connection, until Report::cutoffs says that they must fail.
  kWaiting,
  kEnded,  // every call fails
};

// Says which calls must stop waiting for a connection, and fail. Calls that find no connection are
// numbered from 1 as they arrive. Older calls run out of time first, so one number per kind of call
// is enough: if `budget` is 7, the calls of that kind numbered 1 to 7 must fail.
struct Cutoffs {
  static constexpr int64_t kEveryCall = std::numeric_limits<int64_t>::max();

  // The cutoff for calls that fail after one failed connection attempt (Patience::kOneAttempt).
  int64_t one_attempt = 0;
  // The cutoff for calls that wait until `timeout` or `outage_timeout` expires (Patience::kBudget).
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
  // The peer's address. Set only while the channel is connected, and only if the address is known.
  std::optional<Address> peer;
  // A warning about the connection, if there is one. Set only while `ready` is true.
  std::string warning;

  // The fields in this group describe the latest wait for a connection: the first wait, or the one
  // that followed a lost connection.
  Time began;
  // When the wait ended, because the connection became ready or the wait was stopped.
  std::optional<Time> ended;
  int64_t attempts = 0;
  int64_t attempts_until_stopped = 0;
  std::optional<StopReason> stopped;
  // The diagnosis of why the connection is not ready. Null until a failure has been diagnosed.
  std::shared_ptr<const Diagnosis> failure;
  // True if this wait is counted in `outages`, and is not over.
  bool is_outage = false;

  // The fields in this group are totals over the whole life of the channel, across all of its
  // reconnections.
  int64_t total_attempts = 0;
  // How many times the channel has begun to let the program's calls through. Normally that happens
  // each time gRPC connects. But the options `on_connect` and `follow_health` hold calls back until
  // the callback or the health check succeeds, and the count then rises only on that success.
  int64_t connections = 0;
  // How many times `ready` has become true. This can be less than `connections`, because `ready`
  // also needs any configured health check to pass, even if calls do not wait for the check.
  int64_t times_ready = 0;
  int64_t outages = 0;
  absl::Duration past_downtime;
  std::map<Cause, int64_t> failed_attempts;
};

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_REPORT_H_
