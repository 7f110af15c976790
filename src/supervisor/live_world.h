#ifndef REDIAL_SUPERVISOR_LIVE_WORLD_H_
#define REDIAL_SUPERVISOR_LIVE_WORLD_H_

#include <memory>

#include "dial/driver.h"
#include "dial/hand_off.h"

namespace redial::internal {

// Implements World, the supervisor's interface for I/O and time, with the real clock and network.
// Use it only on the event loop's thread.
class LiveWorld : public World {
 public:
  // `hand_off` and `driver` must outlive this object. `has_waits` must return whether any thread is
  // blocked waiting for the connection, as in Connect() or Wait().
  LiveWorld(std::shared_ptr<const Plan> plan, std::shared_ptr<const ProbeTools> tools,
            HandOff& hand_off, Driver& driver, std::function<bool()> has_waits);
  LiveWorld(const LiveWorld&) = delete;
  LiveWorld& operator=(const LiveWorld&) = delete;
  ~LiveWorld() override { LiveWorld::CountLocalPollers(false); }

  Time Now() override { return internal::Now(); }
  std::unique_ptr<Resolver> OpenResolver(std::function<void(const Lookup&)> on_answer) override;
  std::unique_ptr<Socket> Connect(const Address& address, bool tests_port_only,
                                  Task on_news) override;
  Job AskGrpc(AddressObservation* seen, Depth depth, Task on_done) override;
  std::unique_ptr<Probe> StartProbe(ProbeOrder order,
                                    std::function<void(Observation)> on_done) override;
  LocalFacts ReadLocalFacts(const Observation& seen) override;
  std::optional<Address> NoteConnected() override;
  bool HasNewAnswer() override;
  void NoteFailed() override { hand_off_.sockets().NoteFailure(); }
  Ending LatestEnding() override { return hand_off_.sockets().LatestEnding(); }
  bool GrpcHasAsked() override { return hand_off_.WasAsked(); }
  Speakers WhoHasSpoken() override;
  bool HasWaits() override { return has_waits_(); }
  std::set<uint32_t> LocalListeners(const Address& address) override;
  std::set<uint32_t> ListenersAtLoss(const Address& address) override;
  int CountLocalPollers(bool polling) override;

 private:
  void NoteListenersAtEnd();

  const std::shared_ptr<const Plan> plan_;
  const std::shared_ptr<const ProbeTools> tools_;
  HandOff& hand_off_;
  Driver& driver_;
  const std::function<bool()> has_waits_;
  FdWatch connection_end_;
  // When redial first saw that the latest connection had ended.
  std::optional<Time> end_seen_at_;
  // For a localhost target, redial also tries other loopback addresses, such as ::1 for 127.0.0.1.
  // For each of those addresses, this holds the inodes of the sockets that were listening there at
  // `end_seen_at_`. redial assumes that they belong to unrelated servers, and avoids them.
  std::vector<std::pair<Address, std::set<uint32_t>>> listeners_at_end_;
  // The serial number of the latest connection's socket. A channel's sockets are numbered from 1.
  int64_t connected_socket_ = 0;
  bool polling_locally_ = false;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_LIVE_WORLD_H_
