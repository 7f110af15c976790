#ifndef REDIAL_RUNTIME_RECENT_H_
#define REDIAL_RUNTIME_RECENT_H_

#include <algorithm>
#include <memory>

#include "runtime/mutex.h"
#include "runtime/system.h"

namespace redial::internal {

// What `kRead` gives. Always fresh for a few callers. Thousands of connections share each reading
// instead.
template <typename T, T (*kRead)()>
std::shared_ptr<const T> Recent() {
  static Mutex mutex;
  static auto* const kLatest = new std::shared_ptr<const T>;
  static Time paid_until;
  constexpr absl::Duration kReadingEvery = absl::Milliseconds(10);  // on average
  constexpr int kLongestBurst = 50;
  const MutexLock lock(mutex);
  const Time now = Now();
  if (paid_until < now + kLongestBurst * kReadingEvery) {
    paid_until = std::max(paid_until, now) + kReadingEvery;
    *kLatest = std::make_shared<const T>(kRead());
  }
  return *kLatest;
}

}  // namespace redial::internal

#endif  // REDIAL_RUNTIME_RECENT_H_
