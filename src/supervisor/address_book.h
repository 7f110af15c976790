#ifndef REDIAL_SUPERVISOR_ADDRESS_BOOK_H_
#define REDIAL_SUPERVISOR_ADDRESS_BOOK_H_

#include <memory>
#include <optional>
#include <vector>

#include "dial/world.h"

namespace redial::internal {

// The addresses that a target has now. A look-up that fails or is silent keeps them, for each
// address family by itself, and "no such name" clears them.
class AddressBook {
 public:
  // `fixed` is empty for a name. `world` and `on_news` must outlive this.
  AddressBook(World& world, std::vector<Address> fixed, const Task& on_news)
      : world_(world), on_news_(on_news), fixed_(std::move(fixed)), addresses_(fixed_) {}

  void LookUp();
  // Abandons the look-ups that are under way.
  void StopLookingUp() { resolver_.reset(); }

  // The connection to `peer` has been lost. Whatever listened then on another of the addresses from
  // number `first_fallback` on is another job, so that address is left out while it does.
  void BarOtherJobs(size_t first_fallback, const std::optional<Address>& peer);
  // Takes back each barred address whose listener has gone.
  void LiftBars();
  // One of those that are barred, if any is.
  std::optional<Address> barred() const;

  const std::vector<Address>& addresses() const { return addresses_; }
  // What has come since the latest LookUp, if anything has. It is without its addresses.
  const std::optional<Lookup>& answer() const { return answer_; }

 private:
  void Update(const Lookup& lookup);
  Time& AskedAt(int family) { return family == AF_INET ? ipv4_asked_at_ : ipv6_asked_at_; }

  World& world_;
  const Task& on_news_;
  std::unique_ptr<Resolver> resolver_;
  const std::vector<Address> fixed_;
  std::vector<Address> addresses_;
  std::vector<Address> barred_;
  std::optional<Lookup> answer_;
  // Of the look-ups that the addresses came from. An older one may yet answer.
  Time ipv4_asked_at_;
  Time ipv6_asked_at_;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_ADDRESS_BOOK_H_
