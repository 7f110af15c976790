#ifndef REDIAL_SUPERVISOR_SUPERVISOR_H_
#define REDIAL_SUPERVISOR_SUPERVISOR_H_

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "diagnosis/channels.h"
#include "diagnosis/health.h"
#include "log/event_log.h"
#include "options/plan.h"
#include "schedule/schedule.h"
#include "supervisor/board.h"
#include "supervisor/inquiry.h"
#include "supervisor/narrator.h"
#include "supervisor/waiting_room.h"

namespace redial::internal {

// Keeps one channel connected: tells the schedule what happens, and does what it says. The channel
// owns the supervisor, through its interceptor factory. The public methods are thread-safe, and the
// private ones run on the loop.
class Supervisor : public std::enable_shared_from_this<Supervisor> {
 public:
  // Runs on the loop when the first wait ends.
  using OnSettled = std::function<void(const absl::Status&)>;

  Supervisor(std::shared_ptr<const Plan> plan, std::shared_ptr<EventLog> log, Time began,
             OnSettled on_settled);

  // The target to make the channel with.
  const std::string& uri() const { return peer_finder_.uri(); }
  void Start(const std::shared_ptr<grpc::Channel>& channel);
  // Must be called before the last reference goes.
  void Close();

  // Releases the waiter once the channel is connected, or the wait has failed.
  void Hold(Waiter waiter);
  void Forget(uint64_t ticket);
  // A call that had waited got its answer from the server.
  void CallAnswered();

  const Plan& plan() const { return *plan_; }
  const Board& board() const { return board_; }
  // The board's, with the address and any warning about it.
  Diagnosis diagnosis() const;

 private:
  template <typename Step>
  void OnLoop(Step step);
  void Advance();
  void Stop();

  void Attempt();
  bool Dial();
  void OnOutcome(Inquiry::Outcome outcome);
  void OnHealth(const Health& health);
  void RecordSilentHealth();
  void Fail(Schedule::Failure failure);
  void Report();
  void GiveUp();

  void Watch();
  void OnLeft(grpc_connectivity_state state, int64_t transport);
  grpc_connectivity_state Refresh();
  void OnConnected();
  void OnReady();
  void OnLost();
  void SetPollingLocally(bool polling);

  const std::shared_ptr<const Plan> plan_;
  const std::shared_ptr<EventLog> log_;
  const PeerFinder peer_finder_;
  std::weak_ptr<grpc::Channel> channel_;
  OnSettled on_settled_;
  Schedule schedule_;
  Board board_;
  Narrator narrator_;
  Inquiry inquiry_;
  WaitingRoom waiting_;
  std::unique_ptr<HealthCheck> health_;
  Timer timer_;
  // Held from waking the waiters until the address is known and the event is queued.
  mutable std::mutex announcing_;

  int64_t transports_ = 0;  // times that gRPC has connected
  int64_t published_ = 0;   // the version of the failure on the board
  bool connected_ = false;
  bool dialled_ = false;  // gRPC has been asked to connect in this attempt
  bool peeking_ = false;  // the latest knock is not an attempt
  bool polling_locally_ = false;
  bool stopped_ = false;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_SUPERVISOR_H_
