#include "probe/knock.h"

#include <sys/epoll.h>

#include "probe/tcp_dial.h"
#include "runtime/loop.h"

namespace redial::internal {
namespace {

class Knock : public Observer {
 public:
  using OnDone = std::function<void(Observation, std::optional<Address>)>;

  Knock(const ProbeTools& tools, KnockOrder order, OnDone on_done)
      : tools_(tools),
        order_(std::move(order)),
        on_done_(std::move(on_done)),
        entries_(order_.addresses.size()),
        // A long list still has to start within half of the limit.
        head_start_(std::min(
            kHeadStart,
            order_.limit / 2 / static_cast<int64_t>(std::max<size_t>(entries_.size(), 2) - 1))) {
    seen_.addresses.reserve(entries_.size());  // gRPC's verdicts point into it
    Advance();
  }

  Observation SeenSoFar() const override { return seen_; }

 private:
  struct Entry {
    std::optional<TcpDial> dial;
    FdWatch watch;
    Job verification;

    bool busy() const { return dial || verification; }
  };

  size_t started() const { return seen_.addresses.size(); }
  bool needs_health() const { return order_.verify && tools_.destination().health_service; }

  // Does whatever is due. It ends by setting the timer, or by finishing.
  void Advance() {
    const Time now = Now();
    while (
        !choice_ && started() < entries_.size() &&
        (started() == 0 || !entries_[started() - 1].busy() || now >= latest_start_ + head_start_)) {
      const Address& next = order_.addresses[started()];
      seen_.addresses.emplace_back().address = next;
      latest_start_ = now;
      Connect(started() - 1);
    }
    if (busy_ > 0 && now >= repeat_at_) RepeatRefused(now);
    const bool all_had_their_turn =
        started() == entries_.size() && now >= latest_start_ + head_start_;
    const bool out_of_time = now >= began_ + order_.limit;
    // Where no handshake is quick, a slow one is better left to the real channel.
    if (!choice_ && (out_of_time || (all_had_their_turn && !needs_health()))) ChooseUnverified();
    if (choice_ || busy_ == 0 || out_of_time) return Finish();
    timer_.Set(std::min({began_ + order_.limit, repeat_at_,
                         all_had_their_turn ? kNever : latest_start_ + head_start_}),
               [this] { Advance(); });
  }

  void Connect(size_t index) {
    Entry& entry = entries_[index];
    ++busy_;
    entry.dial.emplace(order_.addresses[index], /*knock=*/true);
    Poll(index);
    if (!entry.dial) return;
    entry.watch.Set(entry.dial->fd(), EPOLLOUT, [this, index] {
      Poll(index);
      Advance();
    });
  }

  void Poll(size_t index) {
    Entry& entry = entries_[index];
    AddressObservation& seen = seen_.addresses[index];
    const std::optional<int> error = entry.dial->Poll();
    if (!error) return;
    seen.connect_error = error;
    entry.watch.Cancel();
    entry.dial.reset();
    const bool is_the_only_hope = --busy_ == 0 && started() == entries_.size();
    if (*error != 0) return;
    if (needs_health() || (order_.verify && !is_the_only_hope)) return Verify(index);
    choice_ = seen.address;
  }

  void Verify(size_t index) {
    AddressObservation& seen = seen_.addresses[index];
    const auto depth = needs_health() ? ProbeTools::Depth::kCall : ProbeTools::Depth::kConnect;
    ++busy_;
    entries_[index].verification = tools_.AskGrpc(&seen, depth, [this, index, &seen] {
      --busy_;
      entries_[index].verification.reset();
      if (seen.grpc.kind == Verdict::Kind::kConnected && (!needs_health() || seen.health.passes()))
        choice_ = seen.address;
      Advance();
    });
  }

  // A server that starts late must not have to wait for another address to time out.
  void RepeatRefused(Time now) {
    repeat_at_ = now + order_.repeat_after;
    for (size_t index = 0; index < started() && !choice_; ++index) {
      const AddressObservation& seen = seen_.addresses[index];
      const bool was_not_serving = seen.grpc.kind == Verdict::Kind::kConnected;
      if (!entries_[index].busy() && (seen.connect_error != 0 || was_not_serving)) Connect(index);
    }
  }

  void ChooseUnverified() {
    for (const AddressObservation& seen : seen_.addresses) {
      if (!choice_ && seen.connect_error == 0 && seen.grpc.kind == Verdict::Kind::kSilent)
        choice_ = seen.address;
    }
  }

  void Finish() {
    timer_.Cancel();
    entries_.clear();
    OnDone{std::move(on_done_)}(std::move(seen_), choice_);
  }

  const ProbeTools& tools_;
  const KnockOrder order_;
  OnDone on_done_;
  Observation seen_;
  std::vector<Entry> entries_;
  const absl::Duration head_start_;
  const Time began_ = Now();
  Time latest_start_;
  Time repeat_at_ = began_ + order_.repeat_after;
  size_t busy_ = 0;
  std::optional<Address> choice_;
  Timer timer_;
};

}  // namespace

std::unique_ptr<Observer> StartKnock(
    const ProbeTools& tools, KnockOrder order,
    std::function<void(Observation, std::optional<Address>)> on_done) {
  return std::make_unique<Knock>(tools, std::move(order), std::move(on_done));
}

}  // namespace redial::internal
