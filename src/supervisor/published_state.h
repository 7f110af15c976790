#ifndef REDIAL_SUPERVISOR_PUBLISHED_STATE_H_
#define REDIAL_SUPERVISOR_PUBLISHED_STATE_H_

#include <list>
#include <string>

#include "diagnosis/report.h"
#include "runtime/mutex.h"

namespace redial::internal {

// A supervisor's latest report, for other threads to read and wait on. Nothing changes once it is
// closed. Thread-safe.
class PublishedState {
 public:
  // `on_awaited` runs when the state comes to have both a failure and a subscriber.
  PublishedState(
      std::string target, Time began, Task on_awaited = [] {});
  PublishedState(const PublishedState&) = delete;
  PublishedState& operator=(const PublishedState&) = delete;
  virtual ~PublishedState() = default;

  void Set(const Report& report);
  // False if it was closed already.
  bool Close();

  virtual Report report() const;
  bool closed() const;
  const std::string& target() const { return target_; }

  // Without a warning about the port.
  Diagnosis ToDiagnosis(const Report& report) const;
  // The same, with the attempts and the time of the wait that stopped. Dialling goes on after it.
  Diagnosis ToFailure(const Report& report) const;

  // Until the job is dropped, `on_change` runs whenever the connection becomes ready, stops being
  // ready, first fails, or stops waiting. It runs under a lock, so it must not call this object.
  virtual Job Subscribe(Task on_change) const;
  bool has_subscribers() const;

 private:
  const std::string target_;
  const Task on_awaited_;
  mutable Mutex mutex_;
  mutable std::list<Task> subscribers_ ABSL_GUARDED_BY(mutex_);
  Report report_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_PUBLISHED_STATE_H_
