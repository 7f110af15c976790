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
using internal::Supervisor;
using internal::Time;

// Sockets, a name server, a gRPC channel and a clock, all made up, around a real supervisor with
// its real race and hand-off. The target is a name with up to three addresses, or localhost.
class FakeWorld : public internal::World, public internal::Driver {
 public:
  enum class Server {
    kDown,
    kUp,
    kDropsPackets,
    kFrozen,   // accepts, and says nothing
    kHangsUp,  // without a word
    kSlow,     // its handshake takes longer than one attempt
    kFlaps,    // hangs up just after connecting
    kBadCertificate,
  };
  enum class Dns { kAnswers, kSlow, kFails, kSilent };

  struct Setup {
    Setup() { settings.timeout = settings.outage_timeout = absl::InfiniteDuration(); }

    internal::Settings settings;
    bool localhost = false;
    bool has_on_connect = false;
    uint64_t seed = 1;
  };

  // One of the program's calls.
  struct Call {
    internal::Patience patience;
    Time began;
    int64_t number = 0;             // for Cutoffs, if it has had to wait
    Time ended = internal::kNever;  // when it was sent, or failed
    bool was_sent = false;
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
  // A connection to that server breaks.
  void SetServer(int index, Server server);
  // The server ends the connection in good order.
  void AgeOut();
  void SetServing(bool serving);
  void Suspend(absl::Duration length) { suspended_until_ = now_ + length; }
  // Without `patience`, the settings decide whether the call waits.
  void BeginCall(std::optional<internal::Patience> patience = std::nullopt);
  // The program begins or ends a wait, as in Connect. At first there is one.
  void SetWaiting(bool is_waiting);
  // The program waits on the grpc::Channel itself, so gRPC asks for a socket.
  void WaitOnChannel();
  // Destroys the supervisor.
  void Close();
  Dns dns = Dns::kAnswers;
  std::vector<int> zone = {0};  // the servers that the name stands for
  bool on_connect_works = true;

  // What it sees.
  const Setup& setup() const { return setup_; }
  const internal::Report& report() const { return report_; }
  Server server(int index) const { return servers_[index]; }
  // The number of that server's listening socket, which is new at each SetServer.
  uint32_t listener(int index) const { return listeners_[index]; }
  std::optional<int> peer() const { return peer_; }
  bool closed() const { return !supervisor_; }
  bool has_work() const { return jobs_.use_count() > 1 || wake_at_ != internal::kNever; }
  Time Now() override { return now_; }
  std::vector<Event> events;
  std::vector<Call> calls;
  std::vector<Time> attempts;
  std::vector<Time> probes;
  std::vector<std::pair<Time, int>> connects;  // each socket, and the server that it is for
  int look_ups = 0;
  const char* broken_invariant = nullptr;  // the first

 protected:
  // A test can watch or spoil these.
  virtual void OnAnswer(internal::Lookup& /*lookup*/) {}
  virtual void OnOffer(const Address& /*address*/) {}
  virtual void OnRegistered() {}
  virtual void Publish(const internal::Report& report, Time wake_at);
  void Wake(bool skip_backoff) override;
  std::unique_ptr<internal::Probe> StartProbe(
      internal::ProbeOrder order, std::function<void(internal::Observation)> on_done) override;
  bool HasNewAnswer() override { return new_answer_from_.has_value(); }
  Ending LatestEnding() override { return ending_; }
  const Address& AddressOf(int index) const;
  Time suspended_until() const { return suspended_until_; }

 private:
  struct Pipe;
  class FakeSocket;

  std::unique_ptr<internal::Resolver> OpenResolver(
      std::function<void(const internal::Lookup&)> on_answer) override;
  std::unique_ptr<internal::Socket> Connect(const Address& address, bool tests_port_only,
                                            internal::Task on_news) override;
  internal::Job AskGrpc(internal::AddressObservation* seen, internal::Depth depth,
                        internal::Task on_done) override;
  internal::LocalFacts ReadLocalFacts(const internal::Observation& /*seen*/) override { return {}; }
  std::optional<Address> NoteConnected() override;
  void NoteFailed() override {}
  bool GrpcHasAsked() override { return grpc_has_asked_; }
  Speakers WhoHasSpoken() override { return {/*grpc=*/taken_ != nullptr}; }
  bool HasWaits() override { return has_waits_; }
  std::set<uint32_t> LocalListeners(const Address& address) override;
  std::set<uint32_t> ListenersAtLoss(const Address& address) override;
  int CountLocalPollers(bool /*polling*/) override { return 1; }

  internal::ChannelState State() override { return state_; }
  internal::Job Watch(internal::ChannelState state, internal::Task on_left) override;
  void ReadSockets() override {}
  internal::Job CheckHealth(internal::OnHealth on_done) override;
  internal::Job FollowHealth(internal::OnHealth on_change) override;
  internal::Job RunOnConnect(std::function<void(const absl::Status&)> on_done) override;
  internal::Demand ReadDemand() override;
  bool IsClearToConnect() override { return true; }

  void Update();
  bool HasWaitedEnough(const Call& call) const;
  internal::Job NewJob();
  // Runs `task` after `delay`, once the process is running, unless `job` has been dropped.
  void Later(absl::Duration delay, const std::weak_ptr<void>& job, const internal::Task& task);
  absl::Duration Latency();
  int IndexOf(const Address& address) const;
  internal::AddressObservation Observe(const Address& address) const;
  internal::Health HealthNow() const;

  // gRPC's side.
  void SetState(internal::ChannelState state);
  void Dial();
  void EndHandshake(bool spoke);
  void Disconnect(bool broke);

  const Setup setup_;
  const internal::Plan plan_;
  const internal::Task update_ = [this] { Update(); };
  std::mt19937_64 random_;
  Time now_;
  Time wake_at_;
  Time suspended_until_;
  std::multimap<Time, internal::Task> agenda_;
  const std::shared_ptr<bool> jobs_ = std::make_shared<bool>();  // each job holds a copy
  std::array<Server, kServers> servers_{};
  std::array<uint32_t, kServers> listeners_{};  // each server's socket, by number
  uint32_t latest_listener_ = 0;
  std::set<uint32_t> fallbacks_listeners_at_loss_;
  bool serving_ = true;
  bool has_waits_ = true;
  std::vector<size_t> waiting_calls_;  // each is an index into `calls`
  int64_t latest_call_ = 0;
  bool grpc_has_asked_ = false;

  internal::ChannelState state_ = internal::ChannelState::kIdle;
  std::vector<std::pair<std::weak_ptr<void>, internal::Task>> watches_;
  std::shared_ptr<Pipe> offer_;
  std::shared_ptr<Pipe> taken_;  // through the handshake and the connection
  std::optional<int> peer_;
  std::optional<int> new_answer_from_;
  Ending ending_;
  std::pair<std::weak_ptr<void>, internal::OnHealth> follower_;

  internal::Report report_;
  std::optional<Supervisor> supervisor_;
};

}  // namespace redial::test

#endif  // REDIAL_TESTS_SUPERVISOR_FAKE_WORLD_H_
