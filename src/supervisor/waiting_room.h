#ifndef REDIAL_SUPERVISOR_WAITING_ROOM_H_
#define REDIAL_SUPERVISOR_WAITING_ROOM_H_

#include <cstdint>
#include <functional>
#include <map>

#include <grpcpp/support/status.h>

#include "runtime/loop.h"
#include "runtime/workers.h"

namespace redial::internal {

// A call that is waiting for the server.
struct Waiter {
  uint64_t ticket = 0;  // later calls have higher ones
  Time deadline;
  // Runs on a worker. OK: go ahead. Otherwise: end the call with this code.
  std::function<void(grpc::StatusCode)> release;
};

// Keeps one connection's waiting calls, each until its deadline at the latest. Loop only.
class WaitingRoom {
 public:
  void Add(Waiter waiter) {
    Seat& seat = seats_[waiter.ticket];
    seat.release = std::move(waiter.release);
    seat.timer.Set(waiter.deadline, [this, ticket = waiter.ticket] {
      Release(ticket, grpc::StatusCode::DEADLINE_EXCEEDED);
    });
  }

  void Remove(uint64_t ticket) { seats_.erase(ticket); }

  // In the order of arrival.
  void ReleaseAll(grpc::StatusCode code) {
    while (!seats_.empty()) Release(seats_.begin()->first, code);
  }

 private:
  struct Seat {
    std::function<void(grpc::StatusCode)> release;
    Timer timer;
  };

  void Release(uint64_t ticket, grpc::StatusCode code) {
    Workers::ForCalls().Run([code, release = std::move(seats_[ticket].release)] { release(code); });
    Remove(ticket);
  }

  std::map<uint64_t, Seat> seats_;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_WAITING_ROOM_H_
