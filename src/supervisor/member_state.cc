#include "supervisor/member_state.h"

#include <array>

#include "runtime/loop.h"

namespace redial::internal {

MemberState::MemberState(const PublishedState& shared, std::optional<FirstWait> first_wait)
    : PublishedState(shared.target(), Now()), shared_(shared), first_wait_(first_wait) {}

bool MemberState::Leave() {
  Set(report());
  if (!Close()) return false;
  has_left_ = true;
  return true;
}

const FirstWait* MemberState::FirstWaitUnder(const Report& report) const {
  return first_wait_ && first_wait_->IsInForce(report) ? &*first_wait_ : nullptr;
}

Report MemberState::Adjust(const Report& report) const {
  if (closed()) return PublishedState::report();
  return first_wait_ ? first_wait_->ApplyTo(report, Now()) : report;
}

Job MemberState::Subscribe(Task on_change) const {
  // The timer below calls `on_change` when this channel's own timeout expires. It can still fire
  // just after it has been cancelled, when `on_change` must no longer be called. So it calls a
  // copy, `on_budget_end`, which unsubscribing clears under the mutex.
  struct Subscriptions {
    Mutex mutex;
    Task on_budget_end ABSL_GUARDED_BY(mutex);
    std::array<Job, 3> jobs;
  };
  const auto all = std::make_shared<Subscriptions>();
  {
    const MutexLock lock(all->mutex);
    all->on_budget_end = on_change;
  }
  const Time ends_at = first_wait_ ? first_wait_->ends_at : kNever;
  all->jobs = {PublishedState::Subscribe(on_change), shared_.Subscribe(on_change),
               RunAt(ends_at, [all] {
                 const MutexLock lock(all->mutex);
                 if (all->on_budget_end) all->on_budget_end();
               })};
  return {nullptr, [all](void* /*unused*/) {
            all->jobs = {};
            const MutexLock lock(all->mutex);
            all->on_budget_end = nullptr;
          }};
}

}  // namespace redial::internal
