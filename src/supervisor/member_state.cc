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
  const Time own_timeout_ends_at = first_wait_ ? first_wait_->ends_at : kNever;
  return std::make_shared<std::array<Job, 3>>(
      std::array<Job, 3>{PublishedState::Subscribe(on_change), shared_.Subscribe(on_change),
                         RunAt(own_timeout_ends_at, on_change)});
}

}  // namespace redial::internal
