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
  // `demand` describes the calls that are waiting for a connection. This object keeps a reference
  // to it, and the caller must keep it up to date.
  explicit CallAttempts(const Demand& demand) : demand_(demand) {}

  // Checks for calls that have begun to wait. Returns true if one of them has just become entitled
  // to ("owed") a connection attempt. The caller need not begin one if one is already under way.
  bool NoteNewCalls();
  // True at the start of an outage. Becomes false once a connection attempt fails while a call is
  // waiting for that attempt.
  bool is_first() const { return cutoffs_.one_attempt == 0; }
  // True if waiting calls are entitled to a connection attempt, and neither NoteFailure() nor
  // NoteOpen() has reported its result yet.
  bool is_owed() const { return is_owed_; }
  // True if waiting calls are entitled to a connection attempt (is_owed()), and some of those calls
  // will fail if that attempt fails.
  bool is_decisive() const { return is_owed_ && HasCallsThatOneFailureEnds(); }

  // Call this when an attempt has failed and its cause is known. Pass true for `next_is_free` if
  // another attempt would put no load on any server, as on a loopback port that refuses
  // connections. Each later call then triggers an attempt of its own.
  void NoteFailure(bool next_is_free);
  // Call this when the supervisor gives up waiting, as when its timeout has passed.
  void NoteStop();
  // Call this when calls are allowed onto a new connection, which can be before its health check
  // has passed. Forgets the failed attempts, so that the first call of the next outage triggers a
  // new attempt.
  void NoteOpen();
  // Call this when the connection has also passed any health check and on_connect callback. Undoes
  // NoteStop(), so that calls may wait for the full timeout again in the next outage.
  void NoteReady() { has_stopped_ = false; }

  const Cutoffs& cutoffs() const { return cutoffs_; }

 private:
  bool HasCallsThatOneFailureEnds() const {
    return demand_.has_impatient_calls || (has_stopped_ && demand_.has_calls);
  }

  const Demand& demand_;
  Cutoffs cutoffs_;
  // Waiting calls are numbered in order. This is the highest number that had been given out when a
  // connection last became usable (see NoteOpen()). Calls up to this number have had their chance
  // to be sent, so they trigger no further attempt, even if they are still waiting. Otherwise one
  // unsent call could make redial reconnect, without a pause, to a server that drops every
  // connection.
  int64_t served_up_to_ = 0;
  bool is_owed_ = false;
  bool has_stopped_ = false;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_CALL_ATTEMPTS_H_
