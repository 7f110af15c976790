#ifndef REDIAL_SUPERVISOR_SESSION_H_
#define REDIAL_SUPERVISOR_SESSION_H_

#include <optional>
#include <string>

#include "supervisor/attempt.h"

namespace redial::internal {

// The life of one of gRPC's connections: the health check, on_connect, and following health. It
// exists exactly while the channel is connected. Destroying it cancels its calls.
class Session {
 public:
  enum class Step {
    kCheckingHealth,
    kRunningOnConnect,
    kFailed,  // one of those did, or the server stopped serving; nothing happens until Begin
    kReady,
  };
  enum class News { kNone, kFailed, kReady, kStoppedServing, kServingAgain };

  Session(const Context& context, std::optional<Address> peer, Time now)
      : context_(context), peer_(std::move(peer)), connected_at_(now) {}

  // Starts the steps, or starts them again.
  void Begin(Time now);
  News Advance(Time now);

  Step step() const { return step_; }
  Time step_began() const { return step_began_; }
  Time connected_at() const { return connected_at_; }
  const std::optional<Address>& peer() const { return peer_; }
  bool admits_calls() const { return step_ == Step::kReady || !context_.plan.calls_need_ready(); }
  Observation SeenSoFar() const;

 private:
  const Context& context_;
  const std::optional<Address> peer_;
  const Time connected_at_;
  Step step_ = Step::kFailed;
  Time step_began_;
  Job running_;  // null once the step has its result
  Health health_;
  std::optional<std::string> on_connect_error_;
  Job follower_;
  std::optional<Health> followed_;  // its latest report, until Advance
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_SESSION_H_
