#ifndef REDIAL_SUPERVISOR_BOARD_H_
#define REDIAL_SUPERVISOR_BOARD_H_

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <utility>

#include <absl/status/status.h>

#include "redial/connection.h"
#include "runtime/system.h"
#include "target/address.h"

namespace redial::internal {

// What the loop publishes about one connection, for other threads to read and wait on. Thread-safe.
// Nothing changes once it is closed.
class Board {
 public:
  using State = Connection::State;

  Board(std::string target, Time began);

  void SetAttempts(int64_t attempts);
  void SetFailure(const Diagnosis& failure);
  void SetReady();
  void SetAddress(const std::string& address, const std::optional<Address>& peer);
  void SetOutage(Time began);
  void SetGaveUp(StopReason reason);
  // False if it was closed already.
  bool Close();

  absl::Status Wait(absl::Duration limit) const;
  bool closed() const { return closed_.load(std::memory_order_relaxed); }
  State state() const;
  Diagnosis diagnosis() const;
  Connection::Counters counters() const;
  std::optional<Address> peer() const;

 private:
  template <typename Change>
  void Update(Change change);
  void StartAfresh();
  Diagnosis Snapshot() const;

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  std::atomic<bool> closed_ = false;
  State state_ = State::kConnecting;
  Diagnosis diagnosis_;
  Connection::Counters counters_;
  std::optional<Address> peer_;
  Time began_;
  std::optional<Time> ended_;
  // The attempts and time of the wait that failed. Dialling goes on after it.
  std::pair<int64_t, absl::Duration> spent_;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_BOARD_H_
