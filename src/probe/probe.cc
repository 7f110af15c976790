#include "probe/probe.h"

#include <deque>

#include "diagnosis/explain.h"
#include "diagnosis/finding.h"
#include "dial/listeners.h"
#include "dns/name_lookup.h"
#include "probe/grpc_verdict.h"
#include "probe/local_facts.h"
#include "probe/socket_probe.h"
#include "runtime/workers.h"

namespace redial::internal {
namespace {

using Kind = Reply::Kind;

// Each address that is being probed takes a socket and perhaps a channel. Addresses that have not
// been started when time runs out are left out of the result.
constexpr size_t kMostAddressesAtOnce = 64;

// redial has examined an address with a bare socket, and `seen` holds the result. Returns true if
// the address should also be tried with a real gRPC channel. That is worthwhile if gRPC might still
// connect. It is also worthwhile if gRPC's error could reveal a lasting fault, such as a rejected
// certificate, so that the program can stop waiting for a connection.
bool LeavesQuestionOpen(const Destination& to, const AddressObservation& seen) {
  if (to.route.proxy && !seen.tunnel.open()) return false;
  return to.security == Security::kOpaque || seen.EitherReplyIs(Kind::kHttp2) ||
         seen.EitherReplyIs(Kind::kTls) ||
         (to.security == Security::kTls && seen.tls.kind == Kind::kNotAsked);
}

class LiveProbe : public Probe {
 public:
  LiveProbe(std::shared_ptr<const Destination> to, std::shared_ptr<const ProbeTools> tools,
            ProbeOrder order, std::function<void(Observation)> on_done)
      : tools_(std::move(tools)),
        to_(std::move(to)),
        order_(std::move(order)),
        on_done_(std::move(on_done)) {
    limit_.Set(Now() + order_.limit, [this] { Finish(); });
    Workers::ForFiles().Run([this, tools = tools_, alive = std::weak_ptr(alive_)] {
      if (alive.expired()) return;
      Post([this, alive, tls = tools->GetTlsClient()] {
        if (alive.expired()) return;
        tls_ = tls;
        FindAddresses();
        Advance();
      });
    });
  }

  Observation SeenSoFar() const override {
    Observation seen{lookup_, {}, {}};
    for (const Entry& entry : entries_) seen.addresses.push_back(entry.seen);
    seen.local = ReadLocalFacts(to_->route.proxy ? Observation{} : seen);
    return seen;
  }

 private:
  struct Entry {
    AddressObservation seen;
    std::unique_ptr<SocketProbe> socket;
    Job grpc;
    Timer silence;
    bool tls_only = false;
    bool asked_grpc = false;
    bool done = false;
  };

  void FindAddresses() {
    const Route& route = to_->route;
    const std::string& host = to_->first_host();
    const int port = to_->first_port();
    if (route.opaque) {
      ++busy_;
      AskGrpc(entries_.emplace_back());
    } else if (!route.addresses.empty()) {
      addresses_ = order_.addresses.empty() ? route.addresses : order_.addresses;
    } else if (const std::optional<Address> numeric = Address::FromIp(host, port)) {
      addresses_ = {*numeric};
    } else if (!order_.addresses.empty()) {
      lookup_.kind = Lookup::Kind::kFound;
      addresses_ = order_.addresses;
    } else if (port == 0) {
      // A port of zero means that the proxy setting has no usable port, so there is no address to
      // try.
      lookup_.kind = Lookup::Kind::kFailed;
    } else {
      lookup_.kind = Lookup::Kind::kSilent;
      resolver_ = StartLookup(host, port, Sources::kAll,
                              [this](const Lookup& lookup, Progress /*progress*/) {
                                resolver_.reset();
                                lookup_ = lookup;
                                addresses_ = lookup.addresses;
                                Advance();
                              });
    }
  }

  void Advance() {
    while (entries_.size() < addresses_.size() && busy_ < kMostAddressesAtOnce) {
      ++busy_;
      const Address& next = addresses_[entries_.size()];
      Begin(entries_.emplace_back(), next, order_.expects_hang_up);
    }
    if (busy_ == 0 && !resolver_) Finish();
  }

  void Begin(Entry& entry, Address address, bool tls_only) {
    entry.seen = {};
    entry.seen.address = std::move(address);
    entry.tls_only = tls_only;
    entry.socket = std::make_unique<SocketProbe>(*to_, tls_.get(),
                                                 SocketProbe::Order{order_.thorough, tls_only},
                                                 &entry.seen, [this, &entry] {
                                                   OnSocketDone(entry);
                                                   Advance();
                                                 });
    if (entry.socket->done()) return OnSocketDone(entry);
    entry.silence.Set(Now() + kHeadStart, [this, &entry] {
      // If the server has sent its HTTP/2 greeting, try the address with a gRPC channel now,
      // without waiting for the rest of the exchange on the bare socket.
      if (!entry.tls_only && HasAnsweredProbe(entry.seen)) AskGrpc(entry);
    });
  }

  void OnSocketDone(Entry& entry) {
    entry.socket.reset();
    entry.silence.Cancel();
    AddressObservation& seen = entry.seen;
    if (seen.connect_error == 0 && entry.tls_only) {
      if ((tls_ ? seen.tls : seen.plaintext).kind != Kind::kClosed)
        return Begin(entry, *seen.address, /*tls_only=*/false);
      NoteWordlessHangUp(*to_, seen);
    } else if (seen.connect_error == 0 && LeavesQuestionOpen(*to_, seen)) {
      AskGrpc(entry);
    }
    Settle(entry);
  }

  void AskGrpc(Entry& entry) {
    if (std::exchange(entry.asked_grpc, true)) return;
    entry.grpc = AskGrpcOnRoute(to_, tools_, &entry.seen, Depth::kCall, [this, &entry] {
      entry.grpc.reset();
      const bool settles_it = entry.seen.grpc.kind == Verdict::Kind::kConnected &&
                              entry.seen.http2 != Http2Fault::kLargeFrameLost;
      if (settles_it) entry.socket.reset();
      Settle(entry);
      Advance();
    });
  }

  void Settle(Entry& entry) {
    if (!entry.socket && !entry.grpc && !std::exchange(entry.done, true)) --busy_;
  }

  void Finish() {
    Observation seen = SeenSoFar();
    if (seen.empty()) seen.addresses.emplace_back().grpc.kind = Verdict::Kind::kSilent;
    seen.local.out_of_threads = Workers::ForFiles().IsStarved() || Workers::ForCalls().IsStarved();
    alive_.reset();
    limit_.Cancel();
    resolver_.reset();
    entries_.clear();
    std::function{std::move(on_done_)}(std::move(seen));
  }

  const std::shared_ptr<const ProbeTools> tools_;
  const std::shared_ptr<const Destination> to_;
  const ProbeOrder order_;
  std::function<void(Observation)> on_done_;
  // A task that comes back from a worker thread holds a weak pointer to `alive_`. The weak pointer
  // expires when the probe finishes or is destroyed, and the task then does nothing.
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  std::shared_ptr<const TlsClient> tls_;
  Lookup lookup_;
  Job resolver_;
  std::vector<Address> addresses_;
  std::deque<Entry> entries_;
  size_t busy_ = 0;
  Timer limit_;
};

}  // namespace

std::unique_ptr<Probe> StartProbe(std::shared_ptr<const Destination> to,
                                  std::shared_ptr<const ProbeTools> tools, ProbeOrder order,
                                  std::function<void(Observation)> on_done) {
  return std::make_unique<LiveProbe>(std::move(to), std::move(tools), std::move(order),
                                     std::move(on_done));
}

ProbeOrder OrderCheck(const Settings& settings) {
  const bool once = settings.timeout == absl::ZeroDuration();
  return {{},
          once ? settings.attempt_timeout : std::min(settings.timeout, settings.attempt_timeout),
          /*thorough=*/true};
}

Diagnosis ExplainCheck(const Destination& to, const Observation& seen, Time began) {
  Diagnosis diagnosis = Explain(to, seen).diagnosis;
  for (const AddressObservation& one : seen.addresses) {
    if (one.connect_error == 0 && diagnosis.warning.empty() && !to.route.proxy)
      diagnosis.warning = SharedPortWarning(*one.address);
  }
  diagnosis.attempts = 1;
  diagnosis.elapsed = Now() - began;
  return diagnosis;
}

}  // namespace redial::internal
