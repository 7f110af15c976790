#include "log/event_emitter.h"

#include <algorithm>

#include <absl/strings/str_cat.h>

#include "diagnosis/explain.h"

namespace redial::internal {

using Level = Event::Level;
using Type = Event::Type;

void EventEmitter::Failed(Time now, std::optional<absl::Duration> delay) {
  const bool first_of_outage = report_.times_ready > 0 && !repeats_.used();
  Event event = Draft(first_of_outage ? Type::kLost : Type::kAttemptFailed, Level::kWarning, now);
  event.delay = delay;
  AddFailure(std::move(event));
}

void EventEmitter::GaveUp(Time now) {
  if (!repeats_.used()) Failed(now, std::nullopt);
  AddFailure(Draft(Type::kGaveUp, Level::kError, now));
}

void EventEmitter::Ready(Time now) {
  const std::optional<Address>& peer = report_.peer;
  const std::optional<Address> previous = std::exchange(previous_peer_, peer);
  const std::string address = peer ? peer->ToString() : to_.target.text;
  const bool moved_on_loopback =
      peer && previous && peer != previous && peer->is_loopback() && previous->is_loopback();
  if (peer && peer != previous && IsFallback(*peer)) {
    Event& event = events_.emplace_back(Draft(Type::kFallbackUsed, Level::kWarning, now));
    event.address = address;
    event.hint = absl::StrCat("The server answers on ", address, ", not on ", to_.target.text, ".");
  }
  const bool first = report_.times_ready == 1;
  Event event =
      Draft(first ? Type::kReady : Type::kRecovered, first ? Level::kInfo : Level::kDebug, now);
  // If a failure was logged during this wait, log the recovery as a warning too, so that anyone who
  // saw the failure also sees that the server is back.
  if (repeats_.used()) event.level = Level::kWarning;
  event.address = address;
  event.warning = report_.warning;
  if (moved_on_loopback) {
    event.warning = absl::StrCat(
        "The server was on ", previous->ToString(), " and is now on ", address,
        ", so it may be another job. Dial one address, with fallback off, to forbid this.");
  }
  if (!event.warning.empty()) event.level = Level::kWarning;
  repeats_.Admit(event);
  events_.push_back(std::move(event));
}

Event EventEmitter::Draft(Type type, Level level, Time now) const {
  Event event;
  event.type = type;
  event.level = level;
  event.attempt = report_.attempts;
  event.connections = report_.connections;
  event.elapsed = now - report_.began;
  return event;
}

void EventEmitter::AddFailure(Event event) {
  event.cause = report_.failure->cause;
  if (!repeats_.Admit(event)) return;
  event.address = FailingAddress(*report_.failure);
  event.hint = report_.failure->hint;
  events_.push_back(std::move(event));
}

bool EventEmitter::IsFallback(const Address& peer) const {
  const std::vector<Address>& all = to_.route.addresses;
  return std::count(all.begin() + to_.route.first_fallback, all.end(), peer) > 0;
}

}  // namespace redial::internal
