#ifndef REDIAL_EVENT_H_
#define REDIAL_EVENT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <absl/time/time.h>

#include "redial/diagnosis.h"
#include "redial/export.h"

namespace redial {

// One line of the log, as a value. docs/logging.md says when each type occurs.
struct Event {
  enum class Type {
    kAttemptFailed,
    kFallbackUsed,
    kReady,
    kLost,
    kRecovered,
    kGaveUp,
    kCertificatesIgnored,
    kCallFailed,
  };
  enum class Level { kDebug, kInfo, kWarning, kError };

  absl::Time time;
  Level level = Level::kInfo;
  Type type = Type::kReady;
  std::string target;
  std::string address;
  std::optional<Cause> cause;
  std::string hint;
  std::string warning;
  int64_t attempt = 0;                  // counted from 1 in each wait or outage
  int64_t repeats = 0;                  // failures left out since the previous event
  int64_t connections = 0;              // made so far
  std::optional<absl::Duration> delay;  // from this attempt to the next
  absl::Duration elapsed;               // since the wait or outage began
};

// The stable names used in logs, such as "attempt_failed" and "warning".
REDIAL_EXPORT std::string_view Name(Event::Type type);
REDIAL_EXPORT std::string_view Name(Event::Level level);

}  // namespace redial

#endif  // REDIAL_EVENT_H_
