#ifndef REDIAL_SUPERVISOR_MEMBER_STATE_H_
#define REDIAL_SUPERVISOR_MEMBER_STATE_H_

#include <atomic>
#include <optional>

#include "supervisor/first_wait.h"
#include "supervisor/published_state.h"

namespace redial::internal {

// A shared connection's state, as one of its channels (a member) sees it. This view differs from
// the shared state in two ways: a member can be closed while the connection stays open, and a
// member may have its own time limit for its first wait (see FirstWait). Thread-safe.
class MemberState : public PublishedState {
 public:
  // `shared` must outlive this.
  MemberState(const PublishedState& shared, std::optional<FirstWait> first_wait);

  // Closes this channel, but not the others that share the connection. Returns false if it was
  // closed already.
  bool Leave();
  bool has_left() const { return has_left_; }
  bool has_first_wait() const { return first_wait_.has_value(); }
  // Returns this channel's own timeout for becoming ready, if that still applies, given the shared
  // connection's `report`. Otherwise returns null.
  const FirstWait* FirstWaitUnder(const Report& report) const;
  // Returns the shared connection's `report` as this channel sees it: with its own timeout applied
  // or, if the channel has been closed, as it was at that moment.
  Report Adjust(const Report& report) const;

  Report report() const override { return Adjust(shared_.report()); }
  Job Subscribe(Task on_change) const override;

 private:
  const PublishedState& shared_;
  const std::optional<FirstWait> first_wait_;
  // True after Leave(). The base class then holds this member's final report.
  std::atomic<bool> has_left_ = false;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_MEMBER_STATE_H_
