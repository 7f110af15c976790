#include "connection/live_world.h"

#include <absl/time/clock.h>

#include "channel/certificates.h"
#include "channel/health.h"
#include "probe/knock.h"
#include "probe/listeners.h"
#include "probe/lookup.h"
#include "probe/probe_queue.h"

namespace redial::internal {
namespace {

// Reading them costs more than a knock on loopback does.
constexpr absl::Duration kKeepLocalFactsFor = absl::Seconds(1);

int local_pollers = 0;

Supervisor::Settings SettingsOf(const Options& options, bool has_on_connect) {
  Supervisor::Settings settings;
  settings.backoff = options.backoff;
  settings.timeout = options.timeout;
  settings.outage_timeout = options.outage_timeout;
  settings.attempt_timeout = options.attempt_timeout;
  settings.max_attempts = options.max_attempts;
  settings.stop_on_tls_error = options.stop_on_tls_error;
  settings.calls_wait = options.calls_wait;
  settings.follow_health = options.follow_health;
  settings.has_on_connect = has_on_connect;
  settings.reconnect = options.reconnect;
  return settings;
}

// A knock, with what this machine knows of a port that stays silent.
struct DescribedKnock : Observer {
  Observation SeenSoFar() const override {
    Observation seen = knock->SeenSoFar();
    seen.local = ReadLocalFacts(seen);
    return seen;
  }

  std::unique_ptr<Observer> knock;
};

}  // namespace

LiveWorld::LiveWorld(Link& link)
    : link_(link),
      plan_(link.maker_->plan()),
      supervisor_(*plan_, SettingsOf(plan_->options, link.has_on_connect_), *this, link.began_,
                  FreshSeed()) {
  const Dialer::Listener listener{
      [this](std::optional<Address> peer) { Deliver(Connected{std::move(peer)}); },
      [this] { Deliver(Disconnected{link_.answered_ == disconnections_}); },
      [this](bool silent) {
        Deliver(DialFailed{dial_request_, silent});
      },
      [this](const Address& address) {
        if (link_.address_check_) link_.address_check_->SetAddress(address);
      }};
  dialer_ = link.responder_
                ? MakeSteeredDialer(*plan_, link.channel_, std::move(link.responder_), listener)
                : MakeUnsteeredDialer(*plan_, link.channel_, listener);
  if (!link.maker_->certificates()) return;
  certificate_news_ = link.maker_->certificates()->Subscribe([this](const std::string& why) {
    Event event;
    event.type = Event::Type::kCertificatesIgnored;
    event.level = Event::Level::kWarning;
    event.connections = link_.state_.report().connections;
    event.warning = "The renewed certificate files cannot be used (" + why +
                    "). The last good set stays in use until they are mended.";
    Emit(std::move(event));
  });
}

void LiveWorld::Start() {
  Deliver(TimePassed{});
  dialer_->Start();
}

void LiveWorld::Close() { Deliver(CloseAsked{}); }

void LiveWorld::Hold(Waiter waiter) {
  dialer_->Refresh();  // the call may have seen the loss before the watch did
  held_.Add(std::move(waiter));
  Deliver(CallHeld{});
  if (link_.state_.admission() != Admission::kHold) held_.ReleaseAll();
}

void LiveWorld::AwaitLoss(Waiter waiter, int64_t disconnections, bool needs_cause) {
  dialer_->Refresh();
  const Report report = link_.state_.report();
  const bool lost = report.disconnections > disconnections;
  if (report.failure || (lost && (report.ready || !needs_cause)))
    return Workers::ForCalls().Run(std::move(waiter.release));
  (lost ? awaiting_cause_ : awaiting_loss_).Add(std::move(waiter));
}

void LiveWorld::CheckAddress(const Address& address, AddressCheck::Decide decide) {
  dialer_->Refresh();
  dialer_->NoteCall();
  undecided_.emplace_back(address, std::move(decide));
  Deliver(CallHeld{});
}

void LiveWorld::DecideAddresses() {
  for (; !undecided_.empty(); undecided_.pop_front()) {
    auto& [address, decide] = undecided_.front();
    const std::optional<bool> allowed = supervisor_.Allows(address);
    if (!allowed) return;
    decide(*allowed);
  }
}

void LiveWorld::Deliver(Input input) {
  inputs_.push_back(std::move(input));
  if (inputs_.size() > 1) return;
  for (; !inputs_.empty(); inputs_.pop_front()) supervisor_.Handle(inputs_.front());
  DecideAddresses();
}

void LiveWorld::WakeAt(Time at) {
  timer_.Set(at, [this] { Deliver(TimePassed{}); });
}

Job LiveWorld::LookUp(RequestId request) {
  return StartLookup(plan_->target.host, plan_->target.port,
                     [this, request](const Lookup& lookup, bool last) {
                       Deliver(LookedUp{request, lookup, last});
                     });
}

std::unique_ptr<Observer> LiveWorld::Knock(RequestId request, KnockOrder order) {
  auto described = std::make_unique<DescribedKnock>();
  described->knock = StartKnock(*link_.maker_, std::move(order),
                                [this, request](Observation seen, std::optional<Address> choice) {
                                  if (!choice) AddLocalFacts(seen);
                                  Deliver(Knocked{request, std::move(seen), std::move(choice)});
                                });
  return described;
}

void LiveWorld::AddLocalFacts(Observation& seen) {
  if (const Time now = Now(); now >= local_facts_expire_at_) {
    local_facts_ = ReadLocalFacts(seen);
    local_facts_expire_at_ = now + kKeepLocalFactsFor;
  }
  seen.local = local_facts_;
}

std::unique_ptr<Observer> LiveWorld::Probe(RequestId request, ProbeOrder order) {
  return QueueProbe(link_.maker_, std::move(order), [this, request](Observation seen) {
    Deliver(Probed{request, std::move(seen)});
  });
}

void LiveWorld::Dial(RequestId request, const std::optional<Address>& address, bool patient) {
  dial_request_ = request;
  local_facts_expire_at_ = {};
  dialer_->Dial(address, patient);
}

Job LiveWorld::CheckHealth(RequestId request) {
  std::shared_ptr<grpc::Channel> channel = link_.channel_.lock();
  if (!channel) return std::make_shared<bool>();  // Close is on its way
  return internal::CheckHealth(plan_, std::move(channel), [this, request](const Health& health) {
    DeliverHealth(request, health);
  });
}

Job LiveWorld::FollowHealth(RequestId request) {
  return internal::FollowHealth(plan_, link_.channel_, [this, request](const Health& health) {
    DeliverHealth(request, health);
  });
}

// A call that failed because the connection broke says nothing of health.
void LiveWorld::DeliverHealth(RequestId request, const Health& health) {
  dialer_->Refresh();
  Deliver(HealthSeen{request, health});
}

Job LiveWorld::RunOnConnect(RequestId request) {
  return link_.on_connect_.Run(link_.user_channel_,
                               [this, request](std::optional<std::string> error) {
                                 dialer_->Refresh();
                                 Deliver(OnConnectReturned{request, std::move(error)});
                               });
}

int LiveWorld::CountLocalPollers(bool polling) {
  return local_pollers +=
         static_cast<int>(polling) - static_cast<int>(std::exchange(polling_locally_, polling));
}

void LiveWorld::Publish(const Report& report, std::vector<Event> events) {
  const std::lock_guard lock(link_.announcing_);
  link_.state_.Set(report);
  link_.peer_ = report.peer;
  ReleaseCalls(report);
  if (link_.state_.closed()) return;
  for (Event& event : events) {
    const bool announces_peer =
        event.type == Event::Type::kReady || event.type == Event::Type::kRecovered;
    Emit(std::move(event), announces_peer ? report.peer : std::nullopt);
  }
}

void LiveWorld::ReleaseCalls(const Report& report) {
  if (report.admission != Admission::kHold) held_.ReleaseAll();
  if (std::exchange(disconnections_, report.disconnections) != report.disconnections ||
      report.stopped)
    awaiting_loss_.ReleaseAll();
  if (report.failure || report.ready || report.stopped) awaiting_cause_.ReleaseAll();
}

void LiveWorld::Emit(Event event, const std::optional<Address>& peer) {
  event.time = absl::Now();
  event.target = plan_->target.text;
  link_.log_.Emit(std::move(event), peer);
}

}  // namespace redial::internal
