#ifndef REDIAL_SUPERVISOR_SESSION_H_
#define REDIAL_SUPERVISOR_SESSION_H_

#include <optional>
#include <string>

#include "supervisor/attempt.h"

namespace redial::internal {

// The steps that follow when gRPC has connected: the health check, the user's on_connect callback,
// and then watching the server's health. A Session exists exactly while the channel is connected.
// Destroying it cancels its calls.
class Session {
 public:
  enum class Step {
    kCheckingHealth,
    kRunningOnConnect,
    // The health check or on_connect failed, or the server stopped serving. No step runs until
    // Begin() is called again.
    kFailed,
    kReady,
  };
  enum class News { kNone, kFailed, kReady, kStoppedServing, kServingAgain };

  Session(const Context& context, std::optional<Address> peer, Time now)
      : context_(context), peer_(std::move(peer)), connected_at_(now) {}

  // Starts the steps, or starts them over. The health check, if there is one, comes first.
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
  // The health check or on_connect that is under way. Null once it has finished.
  Job running_;
  Health health_;
  std::optional<std::string> on_connect_error_;
  // If follow_health is set, watches the server's health once the connection is ready. It uses a
  // Watch stream, or polls Check if the server has no Watch.
  Job follower_;
  // The latest health that `follower_` has reported. Advance() reads it and resets it to nullopt.
  std::optional<Health> followed_;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_SESSION_H_
