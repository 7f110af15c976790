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
  // Converts the shared connection's `report` into the report for this channel. If this channel has
  // its own timeout for becoming ready, that timeout decides whether the result says "timed out".
  // If this channel has been closed, ignores `report` and returns the report saved at closing.
  Report Adjust(const Report& report) const;

  Report report() const override { return Adjust(shared_.report()); }
  Job Subscribe(Task on_change) const override;

 private:
  const PublishedState& shared_;
  const std::optional<FirstWait> first_wait_;
  // True once Leave() has closed this channel. The base class then holds the channel's final
  // report, which no longer follows the shared connection.
  std::atomic<bool> has_left_ = false;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_MEMBER_STATE_H_
