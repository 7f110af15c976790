#ifndef REDIAL_RUNTIME_CONCURRENCY_LIMIT_H_
#define REDIAL_RUNTIME_CONCURRENCY_LIMIT_H_

#include <list>

#include "runtime/system.h"

namespace redial::internal {

// Limits how many operations run at once. The rest wait, first in, first out. Use only on the
// event-loop thread.
class ConcurrencyLimit {
 public:
  explicit ConcurrencyLimit(int limit) : free_(limit) {}

  // Runs `begin` when a slot is free, perhaps before this returns. Destroying the returned Job
  // handle frees the slot, or cancels the wait for one. `begin` must not destroy the Job.
  Job Take(Task begin) {
    const auto place = waiting_.insert(waiting_.end(), {std::move(begin), false});
    Advance();
    return {this, [this, place](void* /*unused*/) {
              if (place->begun) ++free_;
              (place->begun ? running_ : waiting_).erase(place);
              Advance();
            }};
  }

 private:
  struct Turn {
    Task begin;
    bool begun;
  };

  void Advance() {
    while (free_ > 0 && !waiting_.empty()) {
      --free_;
      running_.splice(running_.end(), waiting_, waiting_.begin());
      running_.back().begun = true;
      std::exchange(running_.back().begin, nullptr)();
    }
  }

  int free_;
  std::list<Turn> waiting_;
  std::list<Turn> running_;
};

}  // namespace redial::internal

#endif  // REDIAL_RUNTIME_CONCURRENCY_LIMIT_H_
