#ifndef REDIAL_CONNECTION_PUBLISHED_STATE_H_
#define REDIAL_CONNECTION_PUBLISHED_STATE_H_

#include <atomic>
#include <list>
#include <mutex>
#include <string>

#include "supervisor/report.h"

namespace redial::internal {

// A supervisor's latest report, for other threads to read and wait on. Nothing changes once it is
// closed. Thread-safe.
class PublishedState {
 public:
  PublishedState(std::string target, Time began);

  void Set(const Report& report);
  // False if it was closed already.
  bool Close();

  Report report() const;
  // These take no lock, because every call asks.
  Admission admission() const { return admission_.load(std::memory_order_acquire); }
  int64_t disconnections() const { return disconnections_.load(std::memory_order_relaxed); }
  bool closed() const { return closed_.load(std::memory_order_relaxed); }

  // Without a warning about the port.
  Diagnosis ToDiagnosis(const Report& report) const;
  // The same, with the attempts and the time of the wait that stopped. Dialling goes on after it.
  Diagnosis ToFailure(const Report& report) const;

  // Until the job is dropped, `on_change` runs whenever the connection becomes ready, stops being
  // ready, first fails, or stops waiting. It runs under a lock, so it must not call this object.
  Job Subscribe(Task on_change) const;

 private:
  const std::string target_;
  mutable std::mutex mutex_;
  mutable std::list<Task> subscribers_;
  Report report_;
  std::atomic<Admission> admission_ = Admission::kHold;
  std::atomic<int64_t> disconnections_ = 0;
  std::atomic<bool> closed_ = false;
};

}  // namespace redial::internal

#endif  // REDIAL_CONNECTION_PUBLISHED_STATE_H_
