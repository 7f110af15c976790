#ifndef REDIAL_TESTS_SUPERVISOR_FAKE_WORLD_H_
#define REDIAL_TESTS_SUPERVISOR_FAKE_WORLD_H_

#include <array>
#include <functional>
#include <map>
#include <random>
#include <vector>

#include "supervisor/supervisor.h"

namespace redial::test {

using internal::Address;
using internal::RequestId;
using internal::Supervisor;
using internal::Time;

// A network, a gRPC channel and a clock, all made up, around a real supervisor. The target is a
// name with up to three addresses, or localhost.
class FakeWorld : public internal::World {
 public:
  enum class Server {
    kDown,
    kUp,
    kDropsPackets,
    kFrozen,  // accepts, and says nothing
    kHangsUp,
    kSlow,   // its handshake takes longer than one attempt
    kFlaps,  // hangs up just after connecting
    kBadCertificate,
  };
  enum class Dns { kAnswers, kSlow, kFails, kSilent };

  struct Setup {
    Supervisor::Settings settings;
    bool localhost = false;
    bool checks_health = false;
    uint64_t seed = 1;
  };

  static constexpr int kServers = 3;
  // No answer that is not slow on purpose takes longer.
  static constexpr absl::Duration kLongestLatency = absl::Milliseconds(3);
  static constexpr absl::Duration kSlowDnsDelay = absl::Seconds(3);
  static constexpr double kSlowHandshakeInAttempts = 2.4;

  explicit FakeWorld(const Setup& setup);

  // What a test does to it.
  void At(Time time, internal::Task task);
  void RunUntil(Time end);
  void SetServer(int index, Server server);
  void SetServing(bool serving);
  void Suspend(absl::Duration length) { suspended_until_ = now_ + length; }
  void BeginCall();
  void Close() { Deliver(internal::CloseAsked{}); }
  Dns dns = Dns::kAnswers;
  std::vector<int> zone = {0};  // the servers that the name stands for
  bool on_connect_works = true;

  // What it sees.
  const Setup& setup() const { return setup_; }
  const internal::Report& report() const { return report_; }
  Supervisor::State state() const { return supervisor_.state(); }
  Server server(int index) const { return servers_[index]; }
  bool connected() const { return peer_.has_value(); }
  bool has_work() const { return jobs_.use_count() > 1 || wake_at_ != internal::kNever; }
  Time Now() override { return now_; }
  std::vector<Event> events;
  std::vector<Time> attempts;
  std::vector<Time> probes;

 protected:
  // Each input passes through here, so that a test can watch it or spoil it.
  virtual void Handle(const internal::Input& input) { supervisor_.Handle(input); }
  void WakeAt(Time at) override { wake_at_ = at; }
  void Dial(RequestId request, const std::optional<Address>& address, bool patient) override;
  void Publish(const internal::Report& report, std::vector<Event> more) override;
  Time suspended_until() const { return suspended_until_; }

 private:
  internal::Job LookUp(RequestId request) override;
  std::unique_ptr<internal::Observer> Knock(RequestId request, internal::KnockOrder order) override;
  std::unique_ptr<internal::Observer> Probe(RequestId request, internal::ProbeOrder order) override;
  void Park() override {}
  internal::Job CheckHealth(RequestId request) override;
  internal::Job FollowHealth(RequestId request) override;
  internal::Job RunOnConnect(RequestId request) override;
  bool CallsAreHeld() override { return calls_held_; }
  int CountLocalPollers(bool /*polling*/) override { return 1; }

  struct Pending;
  std::unique_ptr<Pending> NewJob();
  // A result that is due soon arrives even if its job is dropped first, as one in a queue would.
  void Later(absl::Duration delay, const Pending& job, const internal::Input& input);
  void Deliver(const internal::Input& input);
  absl::Duration Latency();
  int IndexOf(const Address& address) const;
  internal::AddressObservation Observe(const Address& address, bool in_depth) const;
  internal::Health HealthNow() const;
  void RaceAgain(RequestId request, const internal::KnockOrder& order,
                 const std::shared_ptr<internal::Observation>& seen,
                 const std::weak_ptr<void>& wanted, Time end);
  void Connect(int index);
  void Disconnect();

  const Setup setup_;
  const internal::Destination to_;
  std::mt19937_64 random_;
  Time now_;
  Time wake_at_;
  Time suspended_until_;
  std::multimap<Time, internal::Task> agenda_;
  const std::shared_ptr<bool> jobs_ = std::make_shared<bool>();  // each job holds a copy
  std::array<Server, kServers> servers_{};
  bool serving_ = true;
  std::optional<int> peer_;
  int64_t connections_ = 0;
  bool answered_ = false;
  bool calls_held_ = false;
  absl::Duration allowance_;
  RequestId dial_ = 0;
  std::pair<RequestId, std::weak_ptr<void>> follower_;
  internal::Report report_;
  Supervisor supervisor_;
};

}  // namespace redial::test

#endif  // REDIAL_TESTS_SUPERVISOR_FAKE_WORLD_H_
