#include "dial/race.h"

#include <algorithm>

namespace redial::internal {
namespace {

// RFC 8305's minimum delay between connection attempts, which keeps a long list from flooding a
// path that is dropping packets.
constexpr absl::Duration kShortestHeadStart = absl::Milliseconds(10);

// Returns the delay between starting one address and the next. For a long list it is shortened,
// down to kShortestHeadStart, so that all addresses start within half of the time limit.
absl::Duration ChooseHeadStart(const Race::Order& order) {
  const auto gaps = static_cast<int64_t>(std::max<size_t>(order.addresses.size(), 2) - 1);
  return std::clamp(order.limit / 2 / gaps, kShortestHeadStart, kHeadStart);
}

}  // namespace

Race::Race(World& world, Order order, const Task& on_news, Time now)
    : world_(world),
      order_(std::move(order)),
      on_news_(on_news),
      head_start_(ChooseHeadStart(order_)),
      repeat_at_(now + order_.repeat_after),
      deadline_(now + order_.limit),
      wake_at_(now) {
  entries_.reserve(order_.addresses.size());
}

void Race::Advance(Time now) {
  if (over()) return;
  for (Entry& entry : entries_) Check(entry);
  while (winner_ == nullptr && IsNextDue(now)) {
    latest_start_ = now;
    deadline_ = std::max(deadline_, now + order_.limit / 2);
    const Address& next = order_.addresses[entries_.size()];
    Connect(entries_.emplace_back(), next);
  }
  const auto is_busy = [this] {
    return std::any_of(entries_.begin(), entries_.end(), std::mem_fn(&Entry::busy));
  };
  // Retry the addresses that have failed while others are pending, so that a server which starts
  // late is found without waiting for another address to time out.
  if (now >= repeat_at_ && is_busy()) {
    repeat_at_ = now + order_.repeat_after;
    for (Entry& entry : entries_) {
      const bool may_have_changed =
          entry.seen.connect_error != 0 || entry.seen.grpc.kind == Verdict::Kind::kConnected;
      if (winner_ == nullptr && !entry.busy() && may_have_changed && !AwaitsTunnel())
        Connect(entry, *entry.seen.address);
    }
  }
  // While one of a proxy's addresses is opening a tunnel, its other addresses are not tried.
  // Opening a tunnel can take long, so the deadline is extended.
  const bool awaits_tunnel = AwaitsTunnel();
  if (awaits_tunnel) deadline_ = std::max(deadline_, latest_start_ + order_.tunnel_limit);
  const bool all_begun = awaits_tunnel || entries_.size() == order_.addresses.size();
  const bool out_of_time = all_begun && now >= deadline_;
  // With Proof::kHealth, each address is tested on a temporary gRPC channel. If time runs out
  // before any address proves healthy, choose an address whose test is still in its handshake. That
  // server may only be slow, and the channel that carries the program's calls can wait for it.
  for (Entry& entry : entries_) {
    if (winner_ == nullptr && out_of_time && order_.proof == Proof::kHealth &&
        entry.seen.grpc.kind == Verdict::Kind::kSilent)
      winner_ = &entry;
  }
  wake_at_ = winner_ != nullptr || out_of_time || !is_busy()
                 ? kNever
                 : std::min(repeat_at_, all_begun ? deadline_ : latest_start_ + head_start_);
}

bool Race::AwaitsTunnel() const {
  return std::any_of(entries_.begin(), entries_.end(),
                     [](const Entry& entry) { return entry.seen.tunnel.pending(); });
}

bool Race::IsNextDue(Time now) const {
  return entries_.size() < order_.addresses.size() && !AwaitsTunnel() &&
         (entries_.empty() || !entries_.back().busy() || now >= latest_start_ + head_start_);
}

void Race::Connect(Entry& entry, Address address) {
  entry.seen = {};  // forget earlier results: another server may be listening now
  entry.socket =
      world_.Connect(address, order_.tests_port_only || order_.proof != Proof::kNone, on_news_);
  entry.seen.address = std::move(address);
  Check(entry);
}

void Race::Check(Entry& entry) {
  if (winner_ != nullptr) return;
  if (!entry.busy() && IsProven(entry.seen)) winner_ = &entry;
  if (!entry.socket || !(entry.seen.connect_error = entry.socket->error())) return;
  entry.seen.tunnel = entry.socket->tunnel();
  if (entry.seen.tunnel.pending()) return;
  const bool open = entry.seen.connect_error == 0 && !entry.seen.tunnel.failed();
  if (open && order_.proof == Proof::kNone) winner_ = &entry;
  if (winner_ == nullptr || order_.tests_port_only) entry.socket.reset();
  if (!open || winner_ != nullptr) return;
  const Depth depth = order_.proof == Proof::kHealth ? Depth::kCall : Depth::kConnect;
  entry.proof = world_.AskGrpc(&entry.seen, depth, [&entry, &on_news = on_news_] {
    entry.proof.reset();
    on_news();
  });
}

bool Race::IsProven(const AddressObservation& seen) const {
  return seen.grpc.kind == Verdict::Kind::kConnected &&
         (order_.proof != Proof::kHealth || seen.health.passes());
}

std::optional<Address> Race::winner() const {
  return winner_ != nullptr ? winner_->seen.address : std::nullopt;
}

std::unique_ptr<Socket> Race::TakeSocket() { return std::move(winner_->socket); }

std::vector<AddressObservation> Race::Seen() const {
  std::vector<AddressObservation> all;
  all.reserve(entries_.size());
  for (const Entry& entry : entries_) all.push_back(entry.seen);
  return all;
}

}  // namespace redial::internal
