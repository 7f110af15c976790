#ifndef REDIAL_OPTIONS_WAITING_H_
#define REDIAL_OPTIONS_WAITING_H_

#include <string>

#include <absl/strings/string_view.h>
#include <absl/time/time.h>

#include "options/plan.h"

// Which calls wait for the server, and what the user is told about that. Both the C++ and the
// Python binding use this.
namespace redial::internal {

// How long a call that finds no connection waits for one. Its own deadline always applies too.
enum class Patience {
  // The call fails after one failed connection attempt, as on a plain gRPC channel. Other comments
  // say that such a call "does not wait".
  kOneAttempt,
  // The call waits until the `timeout` option expires or, after a lost connection, until
  // `outage_timeout` expires.
  kBudget,
  // The call waits until its own deadline, because the program has set wait_for_ready.
  kDeadline,
};

// How the calls to one method are treated.
struct MethodRule {
  // Applies to a call that does not set wait_for_ready itself.
  Patience patience = Patience::kBudget;
  // True if the call fails fast only because that is this channel's default, and no setting says
  // that it should wait. Its failure may then advise the user how to make calls wait.
  bool fails_fast_by_default = false;
  // True if gRPC may run a retry policy for this method. gRPC runs the policy only if gRPC itself
  // fails the call, and not if redial ends it. So when a fail-fast call (Patience::kOneAttempt) to
  // this method finds no connection, redial must not end the call. It must let gRPC fail the call.
  bool may_retry = false;
  // The timeout from the service config. gRPC applies it only once it has the call, so redial must
  // apply it while holding the call back.
  absl::Duration timeout = absl::InfiniteDuration();
};

// `method` is "/service/method".
MethodRule RuleFor(const Plan& plan, absl::string_view method);
// Whether `may_retry` is true for any method.
bool HasRetryPolicy(const Plan& plan);

// A warning is logged when a call has waited this long for a connection. This applies only to calls
// that redial makes wait (Patience::kBudget), and not to those that set wait_for_ready.
constexpr absl::Duration kWarnOfHeldCallAfter = absl::Seconds(5);
std::string HeldCallWarning(const Plan& plan, absl::string_view method);
// Returns a sentence that tells the user how to make calls wait for the server. It is shown when a
// call finds no server and fails at once, only because failing fast is the channel's default.
std::string HowToMakeCallsWait(const Plan& plan);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_WAITING_H_
