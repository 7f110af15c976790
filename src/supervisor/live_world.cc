#include "supervisor/live_world.h"

#include <sys/epoll.h>

#include "dial/dead_peer.h"
#include "dial/listeners.h"
#include "dial/route_dial.h"
#include "dial/socket_calls.h"
#include "dns/shared_resolver.h"
#include "probe/grpc_verdict.h"
#include "probe/local_facts.h"
#include "probe/probe.h"
#include "runtime/concurrency_limit.h"

namespace redial::internal {
namespace {

// Each probe uses file descriptors, which a process with many connections may be short of.
constexpr int kMostProbesAtOnce = 256;

// A process that has been stopped, as by SIGSTOP, notices a lost connection only when it resumes.
// So if a loss is noticed within this time of resuming, the time of the loss counts as unknown.
constexpr absl::Duration kCatchUpAfterStop = absl::Seconds(1);

int local_pollers = 0;

// Implements Socket with a real socket. It keeps its own descriptor open after handing the socket
// to gRPC, so that it can see gRPC's handshake fail, and can abort the handshake.
class LiveSocket : public Socket {
 public:
  LiveSocket(const Destination& to, HandOff& hand_off, const Address& address, bool tests_port_only,
             Task on_news)
      : hand_off_(hand_off),
        dial_(to, address, tests_port_only, on_news),
        on_news_(std::move(on_news)) {}
  LiveSocket(const LiveSocket&) = delete;
  LiveSocket& operator=(const LiveSocket&) = delete;
  ~LiveSocket() override {
    if (offered_) hand_off_.Withdraw();
  }

  std::optional<int> error() const override { return dial_.error(); }
  Tunnel tunnel() const override { return dial_.tunnel(); }

  void Offer() override {
    offered_ = true;
    hand_off_.Offer(dial_.fd(), dial_.address());
    watch_.Set(dial_.fd(), EPOLLRDHUP, [this] {
      closed_ = true;
      Tell();
    });
  }

  Fate fate() override {
    const bool taken = !hand_off_.IsOnOffer();
    const bool given_up = taken && hand_off_.WasAsked();
    if (closed_ || (given_up && PollNow(dial_.fd(), POLLRDHUP) != 0)) {
      // Tell a shutdown by gRPC from a hang-up by the peer. The peer's hang-up closes only one
      // direction, which does not set POLLHUP. So POLLHUP without an error means that gRPC shut it
      // down.
      const bool is_dropped_by_grpc = taken && !MayHaveSentBytes(dial_.fd()) &&
                                      (PollNow(dial_.fd(), 0) & (POLLHUP | POLLERR)) == POLLHUP;
      if (is_dropped_by_grpc) return Fate::kClosedUnused;
      if (!PeerMayHaveSpoken(dial_.fd())) return Fate::kClosedWordless;
      if (taken) return Fate::kClosed;
      return hand_off_.OfferWasSentAway() ? Fate::kSentAway : Fate::kClosedUnused;
    }
    if (given_up) return Fate::kGivenUp;
    return taken ? Fate::kTaken : Fate::kOnOffer;
  }

  void ShutDown() override { shutdown(dial_.fd(), SHUT_RDWR); }

 private:
  void Tell() {
    watch_.Cancel();
    Task{on_news_}();
  }

  HandOff& hand_off_;
  RouteDial dial_;
  const Task on_news_;
  FdWatch watch_;
  bool offered_ = false;
  bool closed_ = false;
};

// A probe that may have to wait for its turn under kMostProbesAtOnce. `probe` is null until then.
struct QueuedProbe : Probe {
  Observation SeenSoFar() const override { return probe ? probe->SeenSoFar() : Observation{}; }

  Job turn;
  std::unique_ptr<Probe> probe;
};

}  // namespace

LiveWorld::LiveWorld(std::shared_ptr<const Plan> plan, std::shared_ptr<const ProbeTools> tools,
                     HandOff& hand_off, Driver& driver, std::function<bool()> has_waits)
    : plan_(std::move(plan)),
      tools_(std::move(tools)),
      hand_off_(hand_off),
      driver_(driver),
      has_waits_(std::move(has_waits)) {}

std::unique_ptr<Resolver> LiveWorld::OpenResolver(std::function<void(const Lookup&)> on_answer) {
  return OpenSharedResolver(plan_->first_host(), plan_->first_port(), std::move(on_answer));
}

std::unique_ptr<Socket> LiveWorld::Connect(const Address& address, bool tests_port_only,
                                           Task on_news) {
  return std::make_unique<LiveSocket>(*plan_, hand_off_, address, tests_port_only,
                                      std::move(on_news));
}

Job LiveWorld::AskGrpc(AddressObservation* seen, Depth depth, Task on_done) {
  return AskGrpcOnRoute(plan_, tools_, seen, depth, std::move(on_done));
}

std::unique_ptr<Probe> LiveWorld::StartProbe(ProbeOrder order,
                                             std::function<void(Observation)> on_done) {
  static auto* const kLimit = new ConcurrencyLimit(kMostProbesAtOnce);
  auto queued = std::make_unique<QueuedProbe>();
  queued->turn = kLimit->Take(
      [this, self = queued.get(), order = std::move(order), on_done = std::move(on_done)] {
        self->probe = internal::StartProbe(plan_, tools_, order, on_done);
      });
  return queued;
}

LocalFacts LiveWorld::ReadLocalFacts(const Observation& seen) {
  return internal::ReadLocalFacts(plan_->route.proxy ? Observation{} : seen);
}

std::optional<Address> LiveWorld::NoteConnected() {
  ChannelSockets& sockets = hand_off_.sockets();
  sockets.NoteUse();
  connected_socket_ = sockets.latest();
  end_seen_at_.reset();
  sockets.WatchLatest(connection_end_, [this] {
    NoteListenersAtEnd();
    driver_.ReadSockets();
  });
  if (plan_->route.proxy) return std::nullopt;
  if (plan_->supplies_sockets) return hand_off_.LatestAddress();
  if (plan_->route.addresses.size() == 1) return plan_->route.addresses[0];
  return plan_->route.can_connect() ? sockets.Peer() : std::nullopt;
}

// Returns true if a call was answered on a connection that the supervisor has not seen yet. Sockets
// are numbered in order, and `connected_socket_` belongs to the last connection seen, so an answer
// on a later socket proves a new connection. That proof fails if gRPC opens its own sockets,
// because a load-balancing policy can open more while connected. The result is then always false.
bool LiveWorld::HasNewAnswer() {
  return plan_->supplies_sockets && hand_off_.sockets().HasAnsweredAfter(connected_socket_);
}

World::Speakers LiveWorld::WhoHasSpoken() {
  const bool sees_sockets =
      plan_->driver.calls_mutator && plan_->target.kind != Target::Kind::kUnix;
  if (!sees_sockets) return {};
  ChannelSockets& sockets = hand_off_.sockets();
  return {sockets.MayHaveSentOnUnproven(),
          !sockets.has_unproven() || sockets.UnprovenPeerHasSpoken()};
}

std::set<uint32_t> LiveWorld::LocalListeners(const Address& address) {
  return ListenersOf(address);
}

// For a localhost target, redial also tries other loopback addresses, such as ::1 for 127.0.0.1.
// This records which sockets are listening on those addresses when the connection ends. Our server
// was at the connection's own address, so any listener elsewhere is assumed to be an unrelated
// server. Call this promptly. Our server may restart on one of those addresses, and a late record
// would mistake it for an unrelated server.
void LiveWorld::NoteListenersAtEnd() {
  if (end_seen_at_) return;
  end_seen_at_ = Now();
  listeners_at_end_.clear();
  const Route& route = plan_->route;
  for (size_t n = route.first_fallback; n < route.addresses.size(); ++n)
    listeners_at_end_.emplace_back(route.addresses[n], ListenersOf(route.addresses[n]));
}

std::set<uint32_t> LiveWorld::ListenersAtLoss(const Address& address) {
  NoteListenersAtEnd();
  // A listener that existed when the connection was lost is taken for an unrelated server. But if
  // this process was suspended at that time, the list was made late, and the lost server may
  // already have restarted and be on it. So return no listeners in that case.
  //
  // Check for a suspension here rather than when the list is made. Another thread can make the list
  // before the event loop has noticed the suspension.
  const std::optional<Time> resumed = LastResumed();
  if (resumed && absl::AbsDuration(*resumed - *end_seen_at_) < kCatchUpAfterStop) return {};
  for (const auto& [one, listeners] : listeners_at_end_) {
    if (one == address) return listeners;
  }
  return {};
}

int LiveWorld::CountLocalPollers(bool polling) {
  return local_pollers +=
         static_cast<int>(polling) - static_cast<int>(std::exchange(polling_locally_, polling));
}

}  // namespace redial::internal
