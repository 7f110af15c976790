#include "supervisor/fake_world.h"

#include <cerrno>

namespace redial::test {
namespace {

using internal::AddressObservation;
using internal::Health;
using internal::Input;
using internal::Job;
using internal::Lookup;
using internal::Observation;
using internal::Verdict;
using Reply = internal::Reply::Kind;
using Server = FakeWorld::Server;

const Address& AddressOf(int index, bool localhost) {
  static const std::array kAll = {
      *Address::FromIp("192.0.2.1", 1), *Address::FromIp("2001:db8::2", 1),
      *Address::FromIp("192.0.2.3", 1), *Address::FromIp("127.0.0.1", 1),
      *Address::FromIp("::1", 1),       *Address::FromIp("127.0.0.3", 1)};
  return kAll[index + (localhost ? FakeWorld::kServers : 0)];
}

internal::Destination DestinationOf(const FakeWorld::Setup& setup) {
  internal::RouteRules rules;
  rules.use_proxy = false;
  internal::Destination to;
  to.target = *internal::ParseTarget(setup.localhost ? "127.0.0.1:1" : "hub.test:1");
  to.route = MakeRoute(to.target, rules);
  to.security = internal::Security::kTls;
  if (setup.checks_health) to.health_service = "";
  return to;
}

bool Connects(Server server) { return server == Server::kUp || server == Server::kFlaps; }
bool IsSilent(Server server) {
  return server == Server::kDropsPackets || server == Server::kFrozen || server == Server::kSlow;
}

}  // namespace

struct FakeWorld::Pending : internal::Observer {
  Observation SeenSoFar() const override { return *seen; }

  std::shared_ptr<bool> counted;
  std::shared_ptr<Observation> seen = std::make_shared<Observation>();
  std::shared_ptr<bool> wanted = std::make_shared<bool>();
};

FakeWorld::FakeWorld(const Setup& setup)
    : setup_(setup),
      to_(DestinationOf(setup)),
      random_(setup.seed),
      supervisor_(to_, setup.settings, *this, Time(), setup.seed) {}

void FakeWorld::At(Time time, internal::Task task) { agenda_.emplace(time, std::move(task)); }

void FakeWorld::RunUntil(Time end) {
  for (;;) {
    const Time timer = std::max(wake_at_, suspended_until_);
    const Time next = std::min(timer, agenda_.empty() ? internal::kNever : agenda_.begin()->first);
    if (next > end) break;
    now_ = std::max(now_, next);
    if (next == timer && (agenda_.empty() || agenda_.begin()->first > timer)) {
      wake_at_ = internal::kNever;
      Handle(internal::TimePassed{});
    } else {
      agenda_.extract(agenda_.begin()).mapped()();
    }
  }
  now_ = end;
}

void FakeWorld::SetServer(int index, Server server) {
  servers_[index] = server;
  if (peer_ == index) Disconnect();
}

void FakeWorld::SetServing(bool serving) {
  serving_ = serving;
  if (!follower_.second.expired()) Deliver(internal::HealthSeen{follower_.first, HealthNow()});
}

void FakeWorld::BeginCall() {
  if (report_.admission == internal::Admission::kAdmit && peer_)
    answered_ = servers_[*peer_] != Server::kFlaps;
  if (report_.admission != internal::Admission::kHold) return;
  calls_held_ = true;
  Deliver(internal::CallHeld{});
}

void FakeWorld::Deliver(const Input& input) {
  At(std::max(now_, suspended_until_),
     [this, input] { now_ < suspended_until_ ? Deliver(input) : Handle(input); });
}

void FakeWorld::Later(absl::Duration delay, const Pending& job, const Input& input) {
  At(now_ + delay,
     [this, wanted = std::weak_ptr(job.wanted), input, queued = delay <= kLongestLatency] {
       if (queued || !wanted.expired()) Deliver(input);
     });
}

absl::Duration FakeWorld::Latency() {
  return kLongestLatency * std::uniform_real_distribution(0.01, 1.0)(random_);
}

std::unique_ptr<FakeWorld::Pending> FakeWorld::NewJob() {
  auto job = std::make_unique<Pending>();
  job->counted = jobs_;
  return job;
}

int FakeWorld::IndexOf(const Address& address) const {
  int index = 0;
  while (AddressOf(index, setup_.localhost) != address) ++index;
  return index;
}

Health FakeWorld::HealthNow() const {
  return {serving_ ? Health::Kind::kServing : Health::Kind::kNotServing, ""};
}

Job FakeWorld::LookUp(RequestId request) {
  auto job = NewJob();
  Lookup lookup{zone.empty() ? Lookup::Kind::kNotFound : Lookup::Kind::kFound, "", {}};
  for (const int index : zone) lookup.addresses.push_back(AddressOf(index, false));
  if (dns == Dns::kFails || dns == Dns::kSilent) lookup = {Lookup::Kind::kFailed, "failed", {}};
  const absl::Duration delay = dns == Dns::kSilent ? absl::Seconds(15)
                               : dns == Dns::kSlow ? kSlowDnsDelay
                                                   : Latency();
  Later(delay, *job, internal::LookedUp{request, lookup, /*last=*/true});
  return job;
}

AddressObservation FakeWorld::Observe(const Address& address, bool in_depth) const {
  const Server server = servers_[IndexOf(address)];
  AddressObservation seen;
  seen.address = address;
  if (server != Server::kDropsPackets)
    seen.connect_error = server == Server::kDown ? ECONNREFUSED : 0;
  if (!in_depth || seen.connect_error != 0) return seen;
  seen.tls.kind = IsSilent(server)             ? Reply::kSilent
                  : server == Server::kHangsUp ? Reply::kClosed
                                               : Reply::kTls;
  seen.grpc.kind = IsSilent(server)   ? Verdict::Kind::kSilent
                   : Connects(server) ? Verdict::Kind::kConnected
                                      : Verdict::Kind::kFailed;
  if (server == Server::kBadCertificate)
    seen.grpc.text = "Peer name hub.test is not in peer certificate";
  if (Connects(server) && setup_.checks_health) seen.health = HealthNow();
  return seen;
}

std::unique_ptr<internal::Observer> FakeWorld::Knock(RequestId request,
                                                     internal::KnockOrder order) {
  auto job = NewJob();
  RaceAgain(request, order, job->seen, job->wanted, now_ + order.limit);
  return job;
}

// As the real knock does: each silent address holds up the next for a moment, and the others are
// tried again while one is silent.
void FakeWorld::RaceAgain(RequestId request, const internal::KnockOrder& order,
                          const std::shared_ptr<Observation>& seen,
                          const std::weak_ptr<void>& wanted, Time end) {
  absl::Duration delay = Latency();
  std::optional<Address> choice;
  std::optional<Address> unverified;
  bool silence = false;
  seen->addresses.clear();
  for (const Address& address : order.addresses) {
    const AddressObservation& one = seen->addresses.emplace_back(Observe(address, order.verify));
    const bool passes = one.grpc.kind == Verdict::Kind::kConnected &&
                        (!setup_.checks_health || one.health.passes());
    if (order.verify ? passes : one.connect_error == 0) choice = address;
    if (choice) break;
    if (one.grpc.kind == Verdict::Kind::kSilent && !unverified) unverified = address;
    if (!one.connect_error || one.grpc.kind == Verdict::Kind::kSilent) {
      silence = true;
      delay += internal::kHeadStart;
    }
  }
  if (!choice && (!setup_.checks_health || now_ >= end)) choice = unverified;
  const bool goes_on = !choice && silence && now_ < end;
  At(goes_on ? std::min(end, now_ + order.repeat_after) : now_ + (choice ? delay : Latency()), [=] {
    if (!goes_on) return Deliver(internal::Knocked{request, *seen, choice});
    if (!wanted.expired()) RaceAgain(request, order, seen, wanted, end);
  });
}

std::unique_ptr<internal::Observer> FakeWorld::Probe(RequestId request,
                                                     internal::ProbeOrder order) {
  probes.push_back(now_);
  auto job = NewJob();
  bool silence = false;
  for (const Address& address : order.addresses) {
    job->seen->addresses.push_back(Observe(address, /*in_depth=*/true));
    silence = silence || IsSilent(servers_[IndexOf(address)]);
  }
  Later(silence ? order.limit : Latency(), *job, internal::Probed{request, *job->seen});
  return job;
}

void FakeWorld::Dial(RequestId request, const std::optional<Address>& address, bool patient) {
  const absl::Duration attempt = setup_.settings.attempt_timeout;
  const int index = IndexOf(*address);
  const Server server = servers_[index];
  allowance_ = patient ? std::min(1.6 * allowance_, 4 * attempt) : attempt;
  dial_ = request;
  const bool in_time = server == Server::kSlow && kSlowHandshakeInAttempts * attempt <= allowance_;
  const absl::Duration delay = in_time            ? kSlowHandshakeInAttempts * attempt
                               : IsSilent(server) ? allowance_
                                                  : Latency();
  At(now_ + delay, [=] {
    if (dial_ != request) return;
    if ((Connects(server) || in_time) && servers_[index] == server) return Connect(index);
    Deliver(internal::DialFailed{request, IsSilent(server) && !in_time});
  });
}

void FakeWorld::Connect(int index) {
  peer_ = index;
  answered_ = false;
  Deliver(internal::Connected{AddressOf(index, setup_.localhost)});
  if (servers_[index] != Server::kFlaps) return void(++connections_);
  At(now_ + absl::Milliseconds(10), [this, connection = ++connections_] {
    if (connection == connections_ && peer_) Disconnect();
  });
}

void FakeWorld::Disconnect() {
  peer_.reset();
  Deliver(internal::Disconnected{answered_});
}

Job FakeWorld::CheckHealth(RequestId request) {
  auto job = NewJob();
  Later(Latency(), *job, internal::HealthSeen{request, HealthNow()});
  return job;
}

Job FakeWorld::FollowHealth(RequestId request) {
  auto job = NewJob();
  follower_ = {request, job->wanted};
  Deliver(internal::HealthSeen{request, HealthNow()});
  return job;
}

Job FakeWorld::RunOnConnect(RequestId request) {
  auto job = NewJob();
  Later(Latency(), *job,
        internal::OnConnectReturned{
            request, on_connect_works ? std::nullopt : std::optional<std::string>("no")});
  return job;
}

void FakeWorld::Publish(const internal::Report& report, std::vector<Event> more) {
  if (report.total_attempts > report_.total_attempts) attempts.push_back(now_);
  if (report.admission != internal::Admission::kHold) calls_held_ = false;
  report_ = report;
  events.insert(events.end(), more.begin(), more.end());
}

}  // namespace redial::test
