#include "supervisor/fake_world.h"

#include <cerrno>

namespace redial::test {
namespace {

using internal::AddressObservation;
using internal::ChannelState;
using internal::Health;
using internal::Job;
using internal::Lookup;
using internal::Observation;
using internal::Patience;
using internal::Task;
using internal::Verdict;
using Reply = internal::Reply::Kind;
using Server = FakeWorld::Server;

internal::Plan PlanOf(const FakeWorld::Setup& setup) {
  internal::RouteRules rules;
  rules.use_proxy = false;
  internal::Plan plan;
  plan.target = *internal::ParseTarget(setup.localhost ? "127.0.0.1:1" : "hub.test:1");
  plan.route = MakeRoute(plan.target, rules);
  plan.security = internal::Security::kTls;
  plan.settings = setup.settings;
  plan.health_service = setup.settings.health_service;
  plan.driver.has_on_connect = setup.has_on_connect;
  plan.supplies_sockets = true;
  plan.silence_limit = internal::kSlowHandshakeFactor * setup.settings.attempt_timeout;
  return plan;
}

bool Connects(Server server) { return server == Server::kUp || server == Server::kFlaps; }
bool IsSilent(Server server) {
  return server == Server::kDropsPackets || server == Server::kFrozen || server == Server::kSlow;
}

}  // namespace

// One TCP connection.
struct FakeWorld::Pipe {
  int server = 0;
  std::optional<int> error;
  internal::Socket::Fate fate = internal::Socket::Fate::kOnOffer;
  std::weak_ptr<void> watcher;
  Task on_news;
};

class FakeWorld::FakeSocket : public internal::Socket {
 public:
  explicit FakeSocket(FakeWorld& world) : world_(world) { pipe->watcher = job_; }
  FakeSocket(const FakeSocket&) = delete;
  FakeSocket& operator=(const FakeSocket&) = delete;
  ~FakeSocket() override {
    if (world_.offer_ == pipe) world_.offer_.reset();
  }

  std::optional<int> error() const override { return pipe->error; }
  void Offer() override {
    world_.OnOffer(world_.AddressOf(pipe->server));
    world_.offer_ = pipe;
  }
  Fate fate() override { return pipe->fate; }
  // gRPC takes a moment to notice.
  void ShutDown() override {
    if (world_.taken_ != pipe) return;
    pipe->fate = Fate::kClosed;
    world_.At(world_.now_ + world_.Latency(), [&world = world_, pipe = pipe] {
      if (world.taken_ == pipe) world.EndHandshake(/*spoke=*/true);
    });
  }

  const std::shared_ptr<Pipe> pipe = std::make_shared<Pipe>();

 private:
  FakeWorld& world_;
  const Job job_ = world_.NewJob();
};

FakeWorld::FakeWorld(const Setup& setup)
    : setup_(setup), plan_(PlanOf(setup)), random_(setup.seed) {
  supervisor_.emplace(internal::Context{plan_, *this, *this, update_}, Time(), setup.seed);
}

// ---- The test's side

void FakeWorld::At(Time time, Task task) { agenda_.emplace(time, std::move(task)); }

void FakeWorld::RunUntil(Time end) {
  for (;;) {
    const Time timer = std::max(wake_at_, suspended_until_);
    const Time next = std::min(timer, agenda_.empty() ? internal::kNever : agenda_.begin()->first);
    if (next > end) break;
    now_ = std::max(now_, next);
    if (next == timer && (agenda_.empty() || agenda_.begin()->first > timer)) {
      wake_at_ = internal::kNever;
      Update();
    } else {
      agenda_.extract(agenda_.begin()).mapped()();
    }
  }
  now_ = end;
}

void FakeWorld::SetServer(int index, Server server) {
  servers_[index] = server;
  listeners_[index] = ++latest_listener_;
  if (peer_ == index) return Disconnect(/*broke=*/true);
  if (taken_ && taken_->server == index && server != Server::kDropsPackets)
    EndHandshake(/*spoke=*/false);
}

void FakeWorld::AgeOut() {
  if (peer_) Disconnect(/*broke=*/false);
}

void FakeWorld::SetServing(bool serving) {
  serving_ = serving;
  Later({}, follower_.first,
        [on_change = follower_.second, health = HealthNow()] { on_change(health); });
}

void FakeWorld::BeginCall(std::optional<Patience> patience) {
  const Patience usual = setup_.settings.calls_wait ? Patience::kBudget : Patience::kOneAttempt;
  Call& call = calls.emplace_back(Call{patience.value_or(usual), now_});
  if (peer_ && report_.admission == internal::Admission::kOpen) {
    ending_.answered = servers_[*peer_] != Server::kFlaps;
    call.ended = now_;
    call.was_sent = true;
    return;
  }
  call.number = latest_call_ + 1;
  if (HasWaitedEnough(call)) {
    call.ended = now_;
    return;
  }
  ++latest_call_;
  waiting_calls_.push_back(calls.size() - 1);
  if (state_ == ChannelState::kIdle) Dial();
  Later({}, jobs_, update_);
}

void FakeWorld::SetWaiting(bool is_waiting) {
  has_waits_ = is_waiting;
  Later({}, jobs_, update_);
}

void FakeWorld::WaitOnChannel() {
  Dial();
  Later({}, jobs_, update_);
}

void FakeWorld::Close() {
  supervisor_.reset();
  wake_at_ = internal::kNever;
}

void FakeWorld::Update() {
  if (!supervisor_) return;
  supervisor_->Update();
  if (broken_invariant == nullptr) broken_invariant = supervisor_->FindBrokenInvariant();
  for (Event& event : supervisor_->TakeEvents()) events.push_back(std::move(event));
  Publish(supervisor_->report(), supervisor_->wake_at());
}

void FakeWorld::Publish(const internal::Report& report, Time wake_at) {
  if (report.total_attempts > report_.total_attempts) attempts.push_back(now_);
  report_ = report;
  wake_at_ = wake_at;
  for (const size_t index : std::exchange(waiting_calls_, {})) {
    Call& call = calls[index];
    call.was_sent = report.admission == internal::Admission::kOpen;
    if (call.was_sent || HasWaitedEnough(call)) {
      call.ended = now_;
    } else {
      waiting_calls_.push_back(index);
    }
  }
}

bool FakeWorld::HasWaitedEnough(const Call& call) const {
  return report_.admission == internal::Admission::kEnded ||
         report_.cutoffs.Ends(call.patience, call.number);
}

internal::Demand FakeWorld::ReadDemand() {
  internal::Demand demand;
  demand.latest_call = latest_call_;
  demand.has_calls = !waiting_calls_.empty();
  for (const size_t index : waiting_calls_)
    demand.has_impatient_calls |= calls[index].patience == Patience::kOneAttempt;
  return demand;
}

// ---- The network

Job FakeWorld::NewJob() { return std::make_shared<std::shared_ptr<bool>>(jobs_); }

void FakeWorld::Later(absl::Duration delay, const std::weak_ptr<void>& job, const Task& task) {
  At(std::max(now_ + delay, suspended_until_), [=] {
    if (now_ < suspended_until_) return Later({}, job, task);
    if (!job.expired()) task();
  });
}

absl::Duration FakeWorld::Latency() {
  return kLongestLatency * std::uniform_real_distribution(0.01, 1.0)(random_);
}

const Address& FakeWorld::AddressOf(int index) const {
  static const std::array kAll = {
      *Address::FromIp("192.0.2.1", 1), *Address::FromIp("2001:db8::2", 1),
      *Address::FromIp("192.0.2.3", 1), *Address::FromIp("127.0.0.1", 1),
      *Address::FromIp("::1", 1),       *Address::FromIp("127.0.0.3", 1)};
  return kAll[index + (setup_.localhost ? kServers : 0)];
}

int FakeWorld::IndexOf(const Address& address) const {
  int index = 0;
  while (AddressOf(index) != address) ++index;
  return index;
}

std::set<uint32_t> FakeWorld::LocalListeners(const Address& address) {
  const int index = IndexOf(address);
  return servers_[index] == Server::kDown ? std::set<uint32_t>() : std::set{listeners_[index]};
}

std::set<uint32_t> FakeWorld::ListenersAtLoss(const Address& /*address*/) {
  return fallbacks_listeners_at_loss_;
}

Health FakeWorld::HealthNow() const {
  return {serving_ ? Health::Kind::kServing : Health::Kind::kNotServing, ""};
}

std::unique_ptr<internal::Resolver> FakeWorld::OpenResolver(
    std::function<void(const Lookup&)> on_answer) {
  struct FakeResolver : internal::Resolver {
    void Ask() override { ask(); }
    Task ask;
  };
  auto resolver = std::make_unique<FakeResolver>();
  resolver->ask = [this, job = NewJob(), on_answer = std::move(on_answer)] {
    ++look_ups;
    Lookup lookup{zone.empty() ? Lookup::Kind::kNotFound : Lookup::Kind::kFound, "", {}};
    for (const int index : zone) lookup.addresses.push_back(AddressOf(index));
    if (dns == Dns::kFails || dns == Dns::kSilent) lookup = {Lookup::Kind::kFailed, "failed", {}};
    lookup.asked_at = now_;
    const absl::Duration delay = dns == Dns::kSilent ? absl::Seconds(15)
                                 : dns == Dns::kSlow ? kSlowDnsDelay
                                                     : Latency();
    Later(delay, job, [this, on_answer, lookup] {
      Lookup answer = lookup;
      OnAnswer(answer);
      on_answer(answer);
    });
  };
  return resolver;
}

std::unique_ptr<internal::Socket> FakeWorld::Connect(const Address& address,
                                                     bool /*tests_port_only*/, Task on_news) {
  auto socket = std::make_unique<FakeSocket>(*this);
  Pipe& pipe = *socket->pipe;
  pipe.server = IndexOf(address);
  pipe.on_news = std::move(on_news);
  connects.emplace_back(now_, pipe.server);
  const Server server = servers_[pipe.server];
  if (server == Server::kDropsPackets) return socket;
  const int error = server == Server::kDown ? ECONNREFUSED : 0;
  if (setup_.localhost) {
    pipe.error = error;
  } else {
    Later(Latency(), pipe.watcher, [pipe = socket->pipe, error] {
      pipe->error = error;
      pipe->on_news();
    });
  }
  return socket;
}

AddressObservation FakeWorld::Observe(const Address& address) const {
  const Server server = servers_[IndexOf(address)];
  AddressObservation seen;
  seen.address = address;
  if (server != Server::kDropsPackets)
    seen.connect_error = server == Server::kDown ? ECONNREFUSED : 0;
  if (seen.connect_error != 0) return seen;
  seen.tls.kind = IsSilent(server)             ? Reply::kSilent
                  : server == Server::kHangsUp ? Reply::kClosed
                                               : Reply::kTls;
  seen.grpc.kind = IsSilent(server)   ? Verdict::Kind::kSilent
                   : Connects(server) ? Verdict::Kind::kConnected
                                      : Verdict::Kind::kFailed;
  if (server == Server::kBadCertificate)
    seen.grpc.text = "Peer name hub.test is not in peer certificate";
  if (Connects(server) && plan_.health_service) seen.health = HealthNow();
  return seen;
}

Job FakeWorld::AskGrpc(AddressObservation* seen, internal::Depth /*depth*/, Task on_done) {
  Job job = NewJob();
  seen->grpc.kind = Verdict::Kind::kSilent;
  const AddressObservation result = Observe(*seen->address);
  if (IsSilent(servers_[IndexOf(*seen->address)])) return job;
  Later(Latency(), job, [=] {
    seen->grpc.kind = result.connect_error == 0 ? result.grpc.kind : Verdict::Kind::kFailed;
    seen->health = result.health;
    on_done();
  });
  return job;
}

std::unique_ptr<internal::Probe> FakeWorld::StartProbe(internal::ProbeOrder order,
                                                       std::function<void(Observation)> on_done) {
  struct FakeProbe : internal::Probe {
    Observation SeenSoFar() const override { return seen; }
    Observation seen;
    Job job;
  };
  probes.push_back(now_);
  auto probe = std::make_unique<FakeProbe>();
  probe->job = NewJob();
  bool silence = false;
  for (const Address& address : order.addresses) {
    connects.emplace_back(now_, IndexOf(address));
    probe->seen.addresses.push_back(Observe(address));
    silence = silence || IsSilent(servers_[IndexOf(address)]);
  }
  Later(silence ? order.limit : Latency(), probe->job,
        [on_done = std::move(on_done), seen = probe->seen] { on_done(seen); });
  return probe;
}

// ---- gRPC

void FakeWorld::SetState(ChannelState state) {
  if (std::exchange(state_, state) == state) return;
  for (const auto& [job, on_left] : std::exchange(watches_, {})) Later(Latency(), job, on_left);
}

Job FakeWorld::Watch(ChannelState state, Task on_left) {
  Job job = NewJob();
  state == state_ ? void(watches_.emplace_back(job, on_left)) : Later({}, job, on_left);
  return job;
}

// As with the real one, a wake is sometimes lost.
void FakeWorld::Wake(bool /*skip_backoff*/) {
  if (random_() % 4 != 0) At(now_ + Latency() / 4, [this] { Dial(); });
}

void FakeWorld::Dial() {
  if (taken_) return;
  taken_ = std::exchange(offer_, nullptr);
  grpc_has_asked_ = !taken_;
  if (!taken_) return SetState(ChannelState::kFailed);
  taken_->fate = internal::Socket::Fate::kTaken;
  if (state_ == ChannelState::kIdle) SetState(ChannelState::kConnecting);
  const Server server = servers_[taken_->server];
  if (IsSilent(server) && server != Server::kSlow) return;
  const bool slow = server == Server::kSlow;
  At(now_ + (slow ? kSlowHandshakeInAttempts * setup_.settings.attempt_timeout : Latency()),
     [this, server, slow, pipe = taken_] {
       if (taken_ != pipe || pipe->fate != internal::Socket::Fate::kTaken) return;
       if (!Connects(server) && !slow) return EndHandshake(server == Server::kBadCertificate);
       peer_ = pipe->server;
       ending_ = {};
       SetState(ChannelState::kReady);
       if (!waiting_calls_.empty() && !plan_.calls_need_ready()) new_answer_from_ = peer_;
       if (server != Server::kFlaps) return;
       At(now_ + absl::Milliseconds(10), [this, pipe] {
         if (taken_ == pipe) Disconnect(/*broke=*/true);
       });
     });
}

std::optional<Address> FakeWorld::NoteConnected() {
  const std::optional<int> answerer = std::exchange(new_answer_from_, std::nullopt);
  return AddressOf(peer_ ? *peer_ : *answerer);
}

void FakeWorld::EndHandshake(bool spoke) {
  const std::shared_ptr<Pipe> pipe = std::exchange(taken_, nullptr);
  pipe->fate = spoke ? internal::Socket::Fate::kClosed : internal::Socket::Fate::kClosedWordless;
  Later({}, pipe->watcher, pipe->on_news);
  SetState(peer_ ? ChannelState::kIdle : ChannelState::kFailed);
}

void FakeWorld::Disconnect(bool broke) {
  ending_.broke = broke;
  fallbacks_listeners_at_loss_ = LocalListeners(AddressOf(1));
  EndHandshake(/*spoke=*/true);
  peer_.reset();
}

Job FakeWorld::CheckHealth(internal::OnHealth on_done) {
  Job job = NewJob();
  Later(Latency(), job, [on_done = std::move(on_done), health = HealthNow()] { on_done(health); });
  return job;
}

Job FakeWorld::FollowHealth(internal::OnHealth on_change) {
  Job job = NewJob();
  follower_ = {job, std::move(on_change)};
  SetServing(serving_);
  return job;
}

Job FakeWorld::RunOnConnect(std::function<void(const absl::Status&)> on_done) {
  Job job = NewJob();
  Later(Latency(), job, [this, on_done = std::move(on_done), works = on_connect_works] {
    if (works) OnRegistered();
    on_done(works ? absl::OkStatus() : absl::UnknownError("no"));
  });
  return job;
}

}  // namespace redial::test
