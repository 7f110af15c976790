#ifndef REDIAL_SUPERVISOR_CALL_ATTEMPTS_H_
#define REDIAL_SUPERVISOR_CALL_ATTEMPTS_H_

#include <cstdint>

#include "diagnosis/report.h"
#include "dial/driver.h"

namespace redial::internal {

// Decides which RPCs trigger a connection attempt, and which have waited long enough to be failed.
//
// An ordinary gRPC channel is idle when it is new and after it loses its connection, and connects
// at the next call. To match that, the first call of an outage is owed an attempt, even if earlier
// attempts have failed, and calls that begin meanwhile share that attempt. Later calls follow the
// backoff. The exception is a loopback port that refuses connections: trying it costs no server
// anything, so there each call is owed an attempt.
class CallAttempts {
 public:
  // The owner keeps `demand` up to date.
  explicit CallAttempts(const Demand& demand) : demand_(demand) {}

  // Returns true if a new call is owed an attempt. An attempt that is already under way counts as
  // that attempt.
  bool NoteNewCalls();
  // True until an attempt has failed on behalf of a call in this outage.
  bool is_first() const { return cutoffs_.one_attempt == 0; }
  // True if calls are owed an attempt whose result has not been noted yet.
  bool is_owed() const { return is_owed_; }
  // True if an attempt is owed, and its failure would fail some of the waiting calls.
  bool is_decisive() const { return is_owed_ && HasCallsThatOneFailureEnds(); }

  // Call this when an attempt has failed and its cause is known. If `next_is_free`, as on a
  // loopback port that refuses connections, each later call is owed an attempt of its own.
  void NoteFailure(bool next_is_free);
  // Call this when the supervisor gives up waiting, as when its timeout has passed.
  void NoteStop();
  // Call this when calls start to go through to a connection. The next outage then starts afresh.
  void NoteOpen();
  // Call this when the connection is ready. Calls may then wait for the full timeout again in the
  // next outage.
  void NoteReady() { has_stopped_ = false; }

  const Cutoffs& cutoffs() const { return cutoffs_; }

 private:
  bool HasCallsThatOneFailureEnds() const {
    return demand_.has_impatient_calls || (has_stopped_ && demand_.has_calls);
  }

  const Demand& demand_;
  Cutoffs cutoffs_;
  // The number of the latest call when NoteOpen() last ran. A call up to this number that missed
  // that connection is owed no attempt. Otherwise it could keep the supervisor dialling a flapping
  // server without a pause.
  int64_t served_up_to_ = 0;
  bool is_owed_ = false;
  bool has_stopped_ = false;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_CALL_ATTEMPTS_H_
