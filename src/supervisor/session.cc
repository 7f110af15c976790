#include "supervisor/session.h"

namespace redial::internal {

void Session::Begin(Time now) {
  step_ = Step::kCheckingHealth;
  step_began_ = now;
  health_ = {};
  on_connect_error_.reset();
  if (!context_.plan.health_service) return;
  health_.kind = Health::Kind::kSilent;
  running_ = context_.driver.CheckHealth([this](const Health& health) {
    health_ = health;
    running_.reset();
    context_.on_news();
  });
}

Session::News Session::Advance(Time now) {
  const Plan& plan = context_.plan;
  if (const std::optional<Health> health = std::exchange(followed_, std::nullopt)) {
    if (step_ == Step::kFailed && health->passes() && !health_.passes()) return News::kServingAgain;
    if (step_ == Step::kReady && !health->passes()) {
      health_ = *health;
      step_ = Step::kFailed;
      return News::kStoppedServing;
    }
  }
  if (running_ || step_ == Step::kFailed || step_ == Step::kReady) return News::kNone;
  if ((plan.health_service && !health_.passes()) || on_connect_error_) {
    step_ = Step::kFailed;
    return News::kFailed;
  }
  step_began_ = now;
  if (step_ == Step::kCheckingHealth && plan.driver.has_on_connect) {
    step_ = Step::kRunningOnConnect;
    running_ = context_.driver.RunOnConnect([this](const absl::Status& status) {
      if (!status.ok())
        on_connect_error_ = context_.plan.QuoteStatus(status.code(), status.message());
      running_.reset();
      context_.on_news();
    });
    return News::kNone;
  }
  step_ = Step::kReady;
  if (plan.settings.follow_health) {
    follower_ = context_.driver.FollowHealth([this](const Health& health) {
      followed_ = health;
      context_.on_news();
    });
  }
  return News::kReady;
}

Observation Session::SeenSoFar() const {
  Observation seen;
  if (context_.plan.route.has_name()) seen.lookup.kind = Lookup::Kind::kFound;
  AddressObservation& one = seen.addresses.emplace_back();
  one.address = peer_;
  if (peer_) one.connect_error = 0;
  one.grpc.kind = Verdict::Kind::kConnected;
  one.health = health_;
  one.on_connect_error = on_connect_error_;
  if (step_ == Step::kRunningOnConnect) one.on_connect_error = "it has not returned";
  return seen;
}

}  // namespace redial::internal
