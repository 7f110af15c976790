#ifndef REDIAL_SUPERVISOR_MEMBER_STATE_H_
#define REDIAL_SUPERVISOR_MEMBER_STATE_H_

#include <atomic>
#include <optional>

#include "supervisor/first_wait.h"
#include "supervisor/published_state.h"

namespace redial::internal {

// A shared connection's state, as one of its channels (a member) sees it. It differs in two ways:
// the member can be closed by itself, and it may have a first wait of its own. Thread-safe.
class MemberState : public PublishedState {
 public:
  // `shared` must outlive this.
  MemberState(const PublishedState& shared, std::optional<FirstWait> first_wait);

  // Closes this member alone. False if it was closed already.
  bool Leave();
  bool has_left() const { return has_left_; }
  bool has_first_wait() const { return first_wait_.has_value(); }
  // The member's own first wait, if that is in force under the connection's `report`.
  const FirstWait* FirstWaitUnder(const Report& report) const;
  // The connection's `report`, as this member sees it.
  Report Adjust(const Report& report) const;

  Report report() const override { return Adjust(shared_.report()); }
  Job Subscribe(Task on_change) const override;

 private:
  const PublishedState& shared_;
  const std::optional<FirstWait> first_wait_;
  std::atomic<bool> has_left_ = false;  // then the base class holds the last report
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_MEMBER_STATE_H_
