#include "diagnosis/survey.h"

#include <algorithm>
#include <cerrno>

#include "diagnosis/listeners.h"
#include "diagnosis/reply.h"
#include "diagnosis/trial.h"

namespace redial::internal {
namespace {

// Whether the bare socket left the question open.
bool NeedsTrial(const Plan& plan, const AddressObservation& seen) {
  if (seen.connect_error != 0 || (plan.route.proxy && !IsOpenTunnel(seen.tunnel))) return false;
  if (plan.security == Security::kPlaintext) return seen.plaintext.kind == Reply::Kind::kHttp2;
  return plan.security == Security::kOpaque || seen.tls.kind == Reply::Kind::kTls ||
         seen.tls.kind == Reply::Kind::kNotAsked;
}

}  // namespace

Survey::Survey(std::shared_ptr<const Plan> plan, Depth depth, absl::Duration limit, Task on_done)
    : plan_(std::move(plan)), depth_(depth), on_done_(std::move(on_done)) {
  const Route& route = plan_->route;
  const std::string& host = route.proxy ? route.proxy->host : plan_->target.host;
  const int port = route.proxy ? route.proxy->port : plan_->target.port;
  if (route.opaque) {
    StartTrial(seen_.addresses.emplace_back());
  } else if (!route.addresses.empty()) {
    ProbeAll(route.addresses);
  } else if (const std::optional<Address> numeric = Address::FromIp(host, port)) {
    ProbeAll({*numeric});
  } else if (port != 0) {
    ++unfinished_;
    resolver_.emplace(host, port, &seen_.lookup, [this] {
      OnResolved();
      Update();
    });
    if (seen_.lookup.kind != Lookup::Kind::kSilent) OnResolved();
  }
  done_ = unfinished_ == 0 || (depth_ == Depth::kKnock && found_open_port());
  if (done_) return;
  timer_.Set(began_ + limit, [this] {
    unfinished_ = 0;
    Update();
  });
}

bool Survey::found_open_port() const {
  return std::any_of(seen_.addresses.begin(), seen_.addresses.end(),
                     [](const AddressObservation& seen) { return seen.connect_error == 0; });
}

Observation Survey::Report() const {
  Observation report = seen_;
  std::vector<Address> refused;
  for (const AddressObservation& seen : seen_.addresses) {
    if (seen.connect_error == ECONNREFUSED) refused.push_back(*seen.address);
  }
  if (!plan_->route.proxy) report.open_elsewhere = OpenElsewhere(refused);
  return report;
}

void Survey::OnResolved() {
  --unfinished_;
  resolver_.reset();
  ProbeAll(seen_.lookup.addresses);
}

void Survey::ProbeAll(const std::vector<Address>& addresses) {
  seen_.addresses.reserve(addresses.size());  // the probes point into it
  for (const Address& address : addresses) {
    AddressObservation& seen = seen_.addresses.emplace_back();
    seen.address = address;
    ++unfinished_;
    probes_.push_back(std::make_unique<Probe>(*plan_, depth_ == Depth::kKnock, &seen, [&, this] {
      OnProbed(seen);
      Update();
    }));
    if (probes_.back()->done()) OnProbed(seen);
    if (depth_ == Depth::kKnock && seen.connect_error == 0) return;
  }
}

void Survey::OnProbed(AddressObservation& seen) {
  --unfinished_;
  if (depth_ == Depth::kFull && NeedsTrial(*plan_, seen)) StartTrial(seen);
}

void Survey::StartTrial(AddressObservation& seen) {
  ++unfinished_;
  trials_.push_back(Trial::Start(plan_, &seen, [this] {
    --unfinished_;
    Update();
  }));
}

void Survey::Update() {
  if (unfinished_ > 0 && !(depth_ == Depth::kKnock && found_open_port())) return;
  done_ = true;
  timer_.Cancel();
  resolver_.reset();
  probes_.clear();
  trials_.clear();
  Task{on_done_}();
}

}  // namespace redial::internal
