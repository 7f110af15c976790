#include "supervisor/published_state.h"

namespace redial::internal {

PublishedState::PublishedState(std::string target, Time began, Task on_awaited)
    : target_(std::move(target)), on_awaited_(std::move(on_awaited)) {
  report_.began = began;
}

void PublishedState::Set(const Report& report) {
  MutexLock lock(mutex_);
  if (report_.stopped == StopReason::kClosed) return;
  const bool is_first_failure = report.failure && !report_.failure;
  const bool is_news =
      report.ready != report_.ready || report.stopped != report_.stopped || is_first_failure;
  report_ = report;
  if (is_first_failure && !subscribers_.empty()) on_awaited_();
  lock.Unlock();
  if (is_news) TellSubscribers();
}

bool PublishedState::Close() {
  MutexLock lock(mutex_);
  if (report_.stopped == StopReason::kClosed) return false;
  report_.admission = Admission::kEnded;
  if (std::exchange(report_.is_outage, false)) report_.past_downtime += Now() - report_.began;
  if (!report_.ready) report_.ended = Now();
  report_.attempts_until_stopped = report_.attempts;
  report_.stopped = StopReason::kClosed;
  lock.Unlock();
  TellSubscribers();
  return true;
}

// A subscriber wakes a thread, which then reads the report. So that the thread does not find the
// lock still held, the subscribers are copied and then called without it.
void PublishedState::TellSubscribers() const {
  MutexLock lock(mutex_);
  const std::list<Task> subscribers = subscribers_;
  lock.Unlock();
  for (const Task& subscriber : subscribers) subscriber();
}

Report PublishedState::report() const {
  const MutexLock lock(mutex_);
  return report_;
}

bool PublishedState::closed() const {
  const MutexLock lock(mutex_);
  return report_.stopped == StopReason::kClosed;
}

Diagnosis PublishedState::ToDiagnosis(const Report& report) const {
  Diagnosis diagnosis = report.failure ? *report.failure : Diagnosis{};
  diagnosis.target = target_;
  if (report.ready) {
    diagnosis.address = report.peer ? report.peer->ToString() : target_;
    diagnosis.addresses = {{diagnosis.address, std::nullopt, "works", {}}};
    diagnosis.warning = report.warning;
  }
  diagnosis.attempts = report.attempts;
  const bool over = report.ready || report.stopped == StopReason::kClosed;
  diagnosis.elapsed = (over ? *report.ended : Now()) - report.began;
  diagnosis.stopped = report.stopped;
  return diagnosis;
}

Diagnosis PublishedState::ToFailure(const Report& report) const {
  Diagnosis diagnosis = ToDiagnosis(report);
  if (!report.stopped) return diagnosis;
  diagnosis.attempts = report.attempts_until_stopped;
  diagnosis.elapsed = *report.ended - report.began;
  return diagnosis;
}

bool PublishedState::has_subscribers() const {
  const MutexLock lock(mutex_);
  return !subscribers_.empty();
}

Job PublishedState::Subscribe(Task on_change) const {
  const MutexLock lock(mutex_);
  const auto entry = subscribers_.insert(subscribers_.end(), std::move(on_change));
  if (report_.failure) on_awaited_();
  return {nullptr, [this, entry](void* /*unused*/) {
            const MutexLock leaving(mutex_);
            subscribers_.erase(entry);
          }};
}

}  // namespace redial::internal
