#include "supervisor/narrator.h"

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "diagnosis/explain.h"
#include "diagnosis/listeners.h"
#include "runtime/system.h"

namespace redial::internal {

using Level = Event::Level;
using Type = Event::Type;

void Narrator::Failed(const Diagnosis& failure) {
  const bool first_of_outage = connections_ > 0 && !folder_.used();
  Event event = Draft(first_of_outage ? Type::kLost : Type::kAttemptFailed, Level::kWarning);
  event.delay = schedule_.delay();
  TellFailure(std::move(event), failure);
}

void Narrator::GaveUp(const Diagnosis& failure) {
  if (!folder_.used()) Failed(failure);
  TellFailure(Draft(Type::kGaveUp, Level::kError), failure);
}

void Narrator::Ready(const std::string& address, const std::optional<Address>& peer) {
  const bool first = connections_++ == 0;
  const bool moved = std::exchange(last_address_, address) != address;
  if (peer && moved && IsFallback(*peer)) {
    Event event = Draft(Type::kFallbackUsed, Level::kInfo);
    event.address = address;
    event.hint =
        absl::StrCat("The server answers on ", address, ", not on ", plan_.target.text, ".");
    log_->Emit(std::move(event));
  }
  Event event = Draft(first ? Type::kReady : Type::kRecovered,
                      first || folder_.used() ? Level::kInfo : Level::kDebug);
  event.address = address;
  folder_.Admit(event);
  log_->Emit(std::move(event), [peer] { return peer ? SharedPortWarning(*peer) : ""; });
}

Event Narrator::Draft(Type type, Level level) const {
  Event event;
  event.time = absl::Now();
  event.type = type;
  event.level = level;
  event.target = plan_.target.text;
  event.attempt = schedule_.attempts();
  event.connections = connections_;
  event.elapsed = Now() - schedule_.began();
  return event;
}

void Narrator::TellFailure(Event event, const Diagnosis& failure) {
  event.cause = failure.cause;
  if (!folder_.Admit(event)) return;
  event.address = FailingAddress(failure);
  event.hint = failure.hint;
  log_->Emit(std::move(event));
}

bool Narrator::IsFallback(const Address& peer) const {
  const std::vector<Address>& all = plan_.route.addresses;
  const auto index = static_cast<size_t>(std::find(all.begin(), all.end(), peer) - all.begin());
  return index >= plan_.route.first_fallback && index < all.size();
}

}  // namespace redial::internal
