#ifndef REDIAL_CONNECTION_LIVE_WORLD_H_
#define REDIAL_CONNECTION_LIVE_WORLD_H_

#include <list>
#include <memory>

#include "channel/dialer.h"
#include "connection/link.h"
#include "supervisor/supervisor.h"

namespace redial::internal {

// Runs a supervisor on the real clock, network and channel. Loop only.
class LiveWorld : public World {
 public:
  explicit LiveWorld(Link& link);

  void Start();
  void Close();
  // See Link.
  void Hold(Waiter waiter);
  void Forget(uint64_t ticket) { held_.Remove(ticket); }
  void AwaitLoss(Waiter waiter, int64_t disconnections, bool needs_cause);
  void CheckAddress(const Address& address, AddressCheck::Decide decide);

 private:
  Time Now() override { return internal::Now(); }
  void WakeAt(Time at) override;
  Job LookUp(RequestId request) override;
  std::unique_ptr<Observer> Knock(RequestId request, KnockOrder order) override;
  std::unique_ptr<Observer> Probe(RequestId request, ProbeOrder order) override;
  void Dial(RequestId request, const std::optional<Address>& address, bool patient) override;
  void Park() override { dialer_->Park(); }
  Job CheckHealth(RequestId request) override;
  Job FollowHealth(RequestId request) override;
  Job RunOnConnect(RequestId request) override;
  bool CallsAreHeld() override { return !held_.empty(); }
  int CountLocalPollers(bool polling) override;
  void Publish(const Report& report, std::vector<Event> events) override;

  // Queues the input, and works through the queue unless that is under way.
  void Deliver(Input input);
  void DeliverHealth(RequestId request, const Health& health);
  void Emit(Event event, const std::optional<Address>& peer = std::nullopt);
  void AddLocalFacts(Observation& seen);
  void ReleaseCalls(const Report& report);
  void DecideAddresses();

  Link& link_;
  const std::shared_ptr<const Plan> plan_;
  std::unique_ptr<Dialer> dialer_;
  Job certificate_news_;
  Timer timer_;
  std::list<Input> inputs_;
  RequestId dial_request_ = 0;
  bool polling_locally_ = false;
  LocalFacts local_facts_;
  Time local_facts_expire_at_;
  WaitingRoom held_;
  WaitingRoom awaiting_loss_;
  WaitingRoom awaiting_cause_;
  std::list<std::pair<Address, AddressCheck::Decide>> undecided_;
  int64_t disconnections_ = 0;
  Supervisor supervisor_;  // last, so that its jobs end first
};

}  // namespace redial::internal

#endif  // REDIAL_CONNECTION_LIVE_WORLD_H_
