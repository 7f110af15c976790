#ifndef REDIAL_CONNECTION_WAITING_ROOM_H_
#define REDIAL_CONNECTION_WAITING_ROOM_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>

#include "runtime/workers.h"

namespace redial::internal {

// A call that waits for news of its connection.
struct Waiter {
  uint64_t ticket = 0;  // later calls have higher ones
  Time deadline;
  Task release;  // runs on a worker, and finds out for itself why
};

inline uint64_t NextTicket() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

// Keeps waiters, each until its deadline at the latest. Loop only.
class WaitingRoom {
 public:
  void Add(Waiter waiter) {
    Seat& seat = seats_[waiter.ticket];
    seat.release = std::move(waiter.release);
    seat.timer.Set(waiter.deadline, [this, ticket = waiter.ticket] { Release(ticket); });
  }

  void Remove(uint64_t ticket) { seats_.erase(ticket); }
  bool empty() const { return seats_.empty(); }

  // In the order of arrival.
  void ReleaseAll() {
    while (!seats_.empty()) Release(seats_.begin()->first);
  }

 private:
  struct Seat {
    Task release;
    Timer timer;
  };

  void Release(uint64_t ticket) {
    Workers::ForCalls().Run(std::move(seats_[ticket].release));
    Remove(ticket);
  }

  std::map<uint64_t, Seat> seats_;
};

}  // namespace redial::internal

#endif  // REDIAL_CONNECTION_WAITING_ROOM_H_
