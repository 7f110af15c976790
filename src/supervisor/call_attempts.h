#ifndef REDIAL_SUPERVISOR_CALL_ATTEMPTS_H_
#define REDIAL_SUPERVISOR_CALL_ATTEMPTS_H_

#include <cstdint>

#include "diagnosis/report.h"
#include "dial/driver.h"

namespace redial::internal {

// Decides which calls get an attempt of their own, and which have waited long enough.
//
// A plain channel is idle when it is new and after a loss, and dials at the next call. So the first
// call of an outage gets an attempt, whatever became of the attempts before it, and calls that
// begin meanwhile share that attempt. Later calls follow the backoff. The exception is a loopback
// port that refuses: asking it costs nobody anything, so there each call gets an attempt.
class CallAttempts {
 public:
  // The owner keeps `demand` up to date.
  explicit CallAttempts(const Demand& demand) : demand_(demand) {}

  // Returns true if a call has come that is owed an attempt. An attempt that is under way will do.
  bool NoteNewCalls();
  // Whether no call has had an attempt in this outage, other than the one that is owed.
  bool is_first() const { return cutoffs_.one_attempt == 0; }
  // Whether an attempt is owed to calls, and has not been concluded.
  bool is_owed() const { return is_owed_; }
  // The same, and its failure would end some of them.
  bool is_decisive() const { return is_owed_ && HasCallsThatOneFailureEnds(); }

  // An attempt has failed, and its cause is known. If the next would be free, as on a loopback port
  // that refuses, each later call will get one.
  void NoteFailure(bool next_is_free);
  // The wait has used up its budget.
  void NoteStop();
  // Calls are being let through to a connection, so the next outage starts afresh.
  void NoteOpen();
  // The connection is ready, so the next outage has a new budget too.
  void NoteReady() { has_stopped_ = false; }

  const Cutoffs& cutoffs() const { return cutoffs_; }

 private:
  bool HasCallsThatOneFailureEnds() const {
    return demand_.has_impatient_calls || (has_stopped_ && demand_.has_calls);
  }

  const Demand& demand_;
  Cutoffs cutoffs_;
  // The latest call when the last connection was opened to calls. One that missed that connection
  // is owed no attempt, or it could keep the supervisor dialling a flapping server without a pause.
  int64_t served_up_to_ = 0;
  bool is_owed_ = false;
  bool has_stopped_ = false;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_CALL_ATTEMPTS_H_
