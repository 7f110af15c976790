#include "supervisor/address_book.h"

#include <algorithm>
#include <iterator>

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
  barred_.clear();
  std::remove_copy(fixed_.begin() + static_cast<ptrdiff_t>(first_fallback), fixed_.end(),
                   std::back_inserter(barred_), *peer);
  addresses_ = fixed_;
  LiftBars();
}

void AddressBook::LiftBars() {
  if (barred_.empty()) return;
  const auto is_free = [&](const Address& address) {
    const std::set<uint32_t> then = world_.ListenersAtLoss(address);
    if (then.empty()) return true;
    const std::set<uint32_t> now = world_.LocalListeners(address);
    return std::find_first_of(now.begin(), now.end(), then.begin(), then.end()) == now.end();
  };
  barred_.erase(std::remove_if(barred_.begin(), barred_.end(), is_free), barred_.end());
  addresses_.clear();
  std::copy_if(fixed_.begin(), fixed_.end(), std::back_inserter(addresses_),
               [&](const Address& address) { return !Contains(barred_, address); });
}

std::optional<Address> AddressBook::barred() const {
  return barred_.empty() ? std::nullopt : std::optional(barred_.front());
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
