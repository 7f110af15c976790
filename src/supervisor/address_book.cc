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
