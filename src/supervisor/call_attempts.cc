#include "supervisor/call_attempts.h"

#include <algorithm>

namespace redial::internal {

bool CallAttempts::NoteNewCalls() {
  const bool has_new_call = demand_.latest_call > std::max(served_up_to_, cutoffs_.one_attempt);
  const bool is_needed = is_first() ? demand_.has_calls : HasCallsThatOneFailureEnds();
  if (is_owed_ || !has_new_call || !is_needed) return false;
  is_owed_ = true;
  return true;
}

void CallAttempts::NoteFailure(bool next_is_free) {
  if (is_first() && !is_owed_ && !demand_.has_calls) return;
  is_owed_ = false;
  cutoffs_.one_attempt = next_is_free ? demand_.latest_call : Cutoffs::kEveryCall;
  if (has_stopped_) cutoffs_.budget = cutoffs_.one_attempt;
}

void CallAttempts::NoteStop() {
  has_stopped_ = true;
  cutoffs_.budget = std::max(demand_.latest_call, cutoffs_.one_attempt);
}

void CallAttempts::NoteOpen() {
  served_up_to_ = demand_.latest_call;
  cutoffs_ = {};
  is_owed_ = false;
}

}  // namespace redial::internal
