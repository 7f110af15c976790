#include "probe/health.h"

#include "diagnosis/health_reply.h"
#include "runtime/loop.h"

namespace redial::internal {
namespace {

constexpr absl::Duration kPollHealthEvery = absl::Seconds(1);

class TimedCheck {
 public:
  TimedCheck(std::shared_ptr<const Plan> plan, HealthStub& stub, OnHealth on_done)
      : plan_(std::move(plan)), on_done_(std::move(on_done)) {
    call_ =
        stub.Check([this](const HealthReply& reply) { Finish(ReadHealthReply(*plan_, reply)); });
    limit_.Set(Now() + plan_->settings.attempt_timeout, [this] {
      Finish({Health::Kind::kSilent, ""});
    });
  }

 private:
  void Finish(const Health& health) {
    limit_.Cancel();
    if (on_done_) std::exchange(on_done_, nullptr)(health);
  }

  const std::shared_ptr<const Plan> plan_;
  OnHealth on_done_;
  Job call_;
  Timer limit_;
};

// Implements FollowHealth(). A Watch stream can end for reasons unrelated to health, such as a
// proxy's idle timeout. So its end is not reported as a failure: a Check follows, and decides.
class HealthFollower {
 public:
  HealthFollower(std::shared_ptr<const Plan> plan, std::shared_ptr<HealthStub> stub,
                 OnHealth on_change)
      : plan_(std::move(plan)), stub_(std::move(stub)), on_change_(std::move(on_change)) {
    Watch();
  }

 private:
  void Watch() {
    watch_ = stub_->Watch(
        [this](const HealthReply& response) {
          OnHealth{on_change_}(ReadHealthReply(*plan_, response));
        },
        [this](const HealthReply& end) {
          server_has_watch_ = end.code != absl::StatusCode::kUnimplemented;
          Poll();
        });
  }

  void Poll() {
    // Stop polling if the connection is lost, because a health call would make gRPC reconnect.
    if (!stub_->IsConnected()) return;
    check_ = CheckHealth(plan_, *stub_, [this](const Health& health) {
      if (health.passes())
        next_.Set(Now() + kPollHealthEvery, [this] { server_has_watch_ ? Watch() : Poll(); });
      OnHealth{on_change_}(health);
    });
  }

  const std::shared_ptr<const Plan> plan_;
  const std::shared_ptr<HealthStub> stub_;
  const OnHealth on_change_;
  bool server_has_watch_ = true;
  Job watch_;
  Job check_;
  Timer next_;
};

}  // namespace

Job CheckHealth(std::shared_ptr<const Plan> plan, HealthStub& stub, OnHealth on_done) {
  return std::make_shared<TimedCheck>(std::move(plan), stub, std::move(on_done));
}

Job FollowHealth(std::shared_ptr<const Plan> plan, std::shared_ptr<HealthStub> stub,
                 OnHealth on_change) {
  return std::make_shared<HealthFollower>(std::move(plan), std::move(stub), std::move(on_change));
}

}  // namespace redial::internal
