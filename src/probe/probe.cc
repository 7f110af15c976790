#include "probe/probe.h"

#include <cerrno>
#include <deque>

#include "probe/listeners.h"
#include "probe/lookup.h"
#include "probe/socket_probe.h"
#include "runtime/workers.h"

namespace redial::internal {
namespace {

using Kind = Reply::Kind;

// Each takes a socket and perhaps a channel. Those that time does not reach are left out.
constexpr size_t kMostAddressesAtOnce = 64;
// gRPC is asked about this many of the addresses that the socket could not reach.
constexpr size_t kMostSecondOpinions = 4;

// Whether gRPC might connect where the bare socket got this far, or a verdict could end the wait.
bool LeavesQuestionOpen(const Destination& to, const AddressObservation& seen) {
  if (to.route.proxy && !seen.tunnel.open()) return false;
  const auto either = [&](Kind kind) {
    return seen.plaintext.kind == kind || seen.tls.kind == kind;
  };
  return to.security == Security::kOpaque || either(Kind::kHttp2) || either(Kind::kTls) ||
         (to.security == Security::kTls && seen.tls.kind == Kind::kNotAsked);
}

class Probe : public Observer {
 public:
  Probe(std::shared_ptr<const ProbeTools> tools, ProbeOrder order,
        std::function<void(Observation)> on_done)
      : tools_(std::move(tools)),
        to_(tools_->destination()),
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
    seen.local = ReadLocalFacts(to_.route.proxy ? Observation{} : seen);
    return seen;
  }

 private:
  struct Entry {
    AddressObservation seen;
    std::unique_ptr<SocketProbe> socket;
    Job grpc;
    Timer silence;
    bool asked_grpc = false;
    bool done = false;
  };

  ProbeTools::Depth depth() const {
    return order_.thorough || to_.health_service ? ProbeTools::Depth::kCall
                                                 : ProbeTools::Depth::kExplain;
  }

  void FindAddresses() {
    const Route& route = to_.route;
    const std::string& host = route.proxy ? route.proxy->host : to_.target.host;
    const int port = route.proxy ? route.proxy->port : to_.target.port;
    if (route.opaque) {
      ++busy_;
      AskGrpc(entries_.emplace_back(), depth());
    } else if (!route.addresses.empty()) {
      addresses_ = route.addresses;
    } else if (const std::optional<Address> numeric = Address::FromIp(host, port)) {
      addresses_ = {*numeric};
    } else if (!order_.addresses.empty()) {
      lookup_.kind = Lookup::Kind::kFound;
      addresses_ = order_.addresses;
    } else if (port == 0) {
      lookup_.kind = Lookup::Kind::kFailed;  // the proxy's value is misspelt
    } else {
      lookup_.kind = Lookup::Kind::kSilent;
      resolver_ = StartLookup(host, port, [this](const Lookup& lookup, bool /*last*/) {
        resolver_.reset();
        lookup_ = lookup;
        addresses_ = lookup.addresses;
        Advance();
      });
    }
  }

  void Advance() {
    while (entries_.size() < addresses_.size() && busy_ < kMostAddressesAtOnce)
      Begin(addresses_[entries_.size()]);
    if (busy_ == 0 && !resolver_) Finish();
  }

  void Begin(const Address& address) {
    Entry& entry = entries_.emplace_back();
    entry.seen.address = address;
    ++busy_;
    entry.socket = std::make_unique<SocketProbe>(to_, tls_.get(), order_.thorough, &entry.seen,
                                                 [this, &entry] {
                                                   OnSocketDone(entry);
                                                   Advance();
                                                 });
    if (entry.socket->done()) return OnSocketDone(entry);
    entry.silence.Set(Now() + kHeadStart, [this, &entry] {
      if (!entry.seen.connect_error) return AskForSecondOpinion(entry);
      // A greeting is enough to go on with, whatever the rest of the exchange waits for.
      if (entry.seen.plaintext.kind == Kind::kHttp2 ||
          entry.seen.handshake.inner.kind == Kind::kHttp2)
        AskGrpc(entry, depth());
    });
  }

  void OnSocketDone(Entry& entry) {
    entry.socket.reset();
    entry.silence.Cancel();
    if (entry.seen.connect_error != 0) {
      AskForSecondOpinion(entry);
    } else if (LeavesQuestionOpen(to_, entry.seen)) {
      AskGrpc(entry, depth());
    }
    Settle(entry);
  }

  // Something may let gRPC through and not a bare socket. A lack of descriptors could crash it.
  void AskForSecondOpinion(Entry& entry) {
    const int error = entry.seen.connect_error.value_or(0);
    if (error == EMFILE || error == ENFILE || ++second_opinions_ > kMostSecondOpinions) return;
    AskGrpc(entry, ProbeTools::Depth::kConnect);
  }

  void AskGrpc(Entry& entry, ProbeTools::Depth depth) {
    if (std::exchange(entry.asked_grpc, true)) return;
    entry.grpc = tools_->AskGrpc(&entry.seen, depth, [this, &entry] {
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
  const Destination& to_;
  const ProbeOrder order_;
  std::function<void(Observation)> on_done_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();  // for what comes back from a worker
  std::shared_ptr<const TlsClient> tls_;
  Lookup lookup_;
  Job resolver_;
  std::vector<Address> addresses_;
  std::deque<Entry> entries_;
  size_t busy_ = 0;
  size_t second_opinions_ = 0;
  Timer limit_;
};

}  // namespace

std::unique_ptr<Observer> StartProbe(std::shared_ptr<const ProbeTools> tools, ProbeOrder order,
                                     std::function<void(Observation)> on_done) {
  return std::make_unique<Probe>(std::move(tools), std::move(order), std::move(on_done));
}

}  // namespace redial::internal
