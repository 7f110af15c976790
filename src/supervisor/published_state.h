#ifndef REDIAL_SUPERVISOR_PUBLISHED_STATE_H_
#define REDIAL_SUPERVISOR_PUBLISHED_STATE_H_

#include <list>
#include <string>

#include "diagnosis/report.h"
#include "runtime/mutex.h"

namespace redial::internal {

// Holds the latest Report (a snapshot of one connection's state) from the supervisor, for other
// threads to read and wait on. The report no longer changes after Close(). Thread-safe.
class PublishedState {
 public:
  // A thread that waits for the connection calls Subscribe(). `on_awaited` runs whenever such a
  // thread finds the connection failing, whether the thread or the failure came first.
  PublishedState(
      std::string target, Time began, Task on_awaited = [] {});
  PublishedState(const PublishedState&) = delete;
  PublishedState& operator=(const PublishedState&) = delete;
  virtual ~PublishedState() = default;

  void Set(const Report& report);
  // Marks the state as closed, and notifies the subscribers. Returns false if it was closed
  // already.
  bool Close();

  virtual Report report() const;
  bool closed() const;
  const std::string& target() const { return target_; }

  // Converts `report` to a Diagnosis. This skips the slow check for several processes listening on
  // the server's port. To include that check, use DiagnoseWithPort() in runner.h.
  Diagnosis ToDiagnosis(const Report& report) const;
  // Like ToDiagnosis(), but if redial has given up waiting for the connection, the attempt count
  // and elapsed time are those at which it gave up. The current values differ because attempts
  // continue after that.
  Diagnosis ToFailure(const Report& report) const;

  // Until the returned Job handle is destroyed, `on_change` is called whenever the connection
  // becomes ready, stops being ready or first fails, or redial gives up waiting for it. `on_change`
  // must not call this object. It may still run just after the Job is destroyed, so it must keep
  // alive whatever it uses.
  virtual Job Subscribe(Task on_change) const;
  bool has_subscribers() const;

 private:
  void TellSubscribers() const ABSL_LOCKS_EXCLUDED(mutex_);

  const std::string target_;
  const Task on_awaited_;
  mutable Mutex mutex_;
  mutable std::list<Task> subscribers_ ABSL_GUARDED_BY(mutex_);
  Report report_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_PUBLISHED_STATE_H_
