#include "supervisor/board.h"

#include <tuple>

#include "diagnosis/status.h"

namespace redial::internal {

Board::Board(std::string target, Time began) : began_(began) {
  diagnosis_.target = std::move(target);
}

template <typename Change>
void Board::Update(Change change) {
  std::unique_lock lock(mutex_);
  const State before = state_;
  if (before != State::kClosed) change();
  if (state_ == before) return;
  lock.unlock();
  changed_.notify_all();
}

void Board::SetAttempts(int64_t attempts) {
  Update([&] { counters_.attempts += attempts - std::exchange(diagnosis_.attempts, attempts); });
}

void Board::SetFailure(const Diagnosis& failure) {
  Update([&] {
    diagnosis_.cause = failure.cause;
    diagnosis_.hint = failure.hint;
    diagnosis_.addresses = failure.addresses;
  });
}

void Board::SetReady() {
  Update([&] {
    StartAfresh();
    state_ = State::kReady;
    ended_ = Now();
    ++counters_.connections;
  });
}

void Board::SetAddress(const std::string& address, const std::optional<Address>& peer) {
  Update([&] {
    diagnosis_.address = address;
    diagnosis_.addresses = {{address, std::nullopt, "works", {}}};
    peer_ = peer;
  });
}

void Board::SetOutage(Time began) {
  Update([&] {
    StartAfresh();
    state_ = counters_.connections > 0 ? State::kReconnecting : State::kConnecting;
    diagnosis_.attempts = 0;
    began_ = began;
  });
}

void Board::SetGaveUp(StopReason reason) {
  Update([&] {
    state_ = State::kGaveUp;
    diagnosis_.stopped = reason;
    spent_ = {diagnosis_.attempts, Now() - began_};
  });
}

bool Board::Close() {
  bool was_open = false;
  Update([&] {
    was_open = closed_ = true;
    state_ = State::kClosed;
    diagnosis_.stopped = StopReason::kClosed;
    if (!ended_) ended_ = Now();
  });
  return was_open;
}

absl::Status Board::Wait(absl::Duration limit) const {
  std::unique_lock lock(mutex_);
  // A connection counts even if it is lost again before this thread wakes.
  const int64_t before = counters_.connections;
  const auto was_ready = [&] { return state_ == State::kReady || counters_.connections > before; };
  if (!WaitFor(changed_, lock, limit, [&] { return was_ready() || diagnosis_.stopped; })) {
    return absl::DeadlineExceededError("still waiting for " + Summarize(diagnosis_));
  }
  if (was_ready() && !closed_) return absl::OkStatus();
  Diagnosis failure = Snapshot();
  if (state_ == State::kGaveUp) std::tie(failure.attempts, failure.elapsed) = spent_;
  return ToStatus(failure);
}

Board::State Board::state() const {
  const std::lock_guard lock(mutex_);
  return state_;
}

Diagnosis Board::diagnosis() const {
  const std::lock_guard lock(mutex_);
  return Snapshot();
}

Connection::Counters Board::counters() const {
  const std::lock_guard lock(mutex_);
  return counters_;
}

std::optional<Address> Board::peer() const {
  const std::lock_guard lock(mutex_);
  return peer_;
}

void Board::StartAfresh() {
  Diagnosis fresh;
  fresh.target = diagnosis_.target;
  fresh.attempts = diagnosis_.attempts;
  diagnosis_ = std::move(fresh);
  peer_.reset();
  ended_.reset();
}

Diagnosis Board::Snapshot() const {
  Diagnosis diagnosis = diagnosis_;
  diagnosis.elapsed = ended_.value_or(Now()) - began_;
  return diagnosis;
}

}  // namespace redial::internal
