#include "supervisor/address_book.h"

namespace redial::internal {

void AddressBook::LookUp() {
  if (!resolver_) {
    resolver_ = world_.OpenResolver([this](const Lookup& lookup) {
      Update(lookup);
      on_news_();
    });
  }
  answer_.reset();
  resolver_->Ask();
}

void AddressBook::BarOtherJobs(size_t first_fallback, const std::optional<Address>& peer) {
  if (first_fallback >= fixed_.size() || !peer) return;
  bars_.clear();
  for (size_t n = first_fallback; n < fixed_.size(); ++n) {
    if (fixed_[n] == peer) continue;
    std::set<uint32_t> listeners = world_.ListenersAtLoss(fixed_[n]);
    if (!listeners.empty()) bars_.push_back({fixed_[n], std::move(listeners)});
  }
  ListUnbarred();
}

void AddressBook::LiftBars() {
  if (bars_.empty()) return;
  const auto has_gone = [&](const Bar& bar) {
    const std::set<uint32_t> now = world_.LocalListeners(bar.address);
    return std::none_of(now.begin(), now.end(),
                        [&](uint32_t listener) { return bar.listeners.count(listener) > 0; });
  };
  bars_.erase(std::remove_if(bars_.begin(), bars_.end(), has_gone), bars_.end());
  ListUnbarred();
}

std::optional<Address> AddressBook::barred() const {
  return bars_.empty() ? std::nullopt : std::optional(bars_.front().address);
}

void AddressBook::ListUnbarred() {
  addresses_.clear();
  for (const Address& address : fixed_) {
    const auto is_its = [&](const Bar& bar) { return bar.address == address; };
    if (std::none_of(bars_.begin(), bars_.end(), is_its)) addresses_.push_back(address);
  }
}

void AddressBook::Update(const Lookup& lookup) {
  answer_ = Lookup{lookup.kind, lookup.text, {}};
  if (lookup.kind != Lookup::Kind::kFound && lookup.kind != Lookup::Kind::kNotFound) return;
  const auto replaces = [&](int family) {
    return family != lookup.unanswered_family && lookup.asked_at >= AskedAt(family);
  };
  std::vector<Address> next;
  for (const Address& address : lookup.addresses) {
    if (replaces(address.family())) next.push_back(address);
  }
  for (const Address& address : addresses_) {
    if (!replaces(address.family())) next.push_back(address);
  }
  for (const int family : {AF_INET, AF_INET6}) {
    if (replaces(family)) AskedAt(family) = lookup.asked_at;
  }
  addresses_ = std::move(next);
}

}  // namespace redial::internal
