#ifndef REDIAL_SUPERVISOR_ADDRESS_BOOK_H_
#define REDIAL_SUPERVISOR_ADDRESS_BOOK_H_

#include <memory>
#include <optional>
#include <vector>

#include "dial/world.h"

namespace redial::internal {

// Keeps a target's current addresses. If a look-up fails or gets no answer for an address family,
// that family's previous addresses are kept. A "no such name" answer clears them.
class AddressBook {
 public:
  // `fixed` lists the addresses of a target that needs no look-up, and is empty for a DNS name.
  // `on_news` is called after each DNS answer. `world` and `on_news` must outlive this object.
  AddressBook(World& world, std::vector<Address> fixed, const Task& on_news)
      : world_(world), on_news_(on_news), fixed_(std::move(fixed)), addresses_(fixed_) {}

  void LookUp();
  // Abandons the look-ups that are under way.
  void StopLookingUp() { resolver_.reset(); }

  // Call this when the connection to `peer` is lost. The addresses in `fixed` from index
  // `first_fallback` on are extra loopback addresses to try, such as ::1 for the target 127.0.0.1.
  // Our server was at `peer`, so a server that was already listening on another of these addresses
  // is assumed to be an unrelated program ("another job"). Its address is left out of addresses()
  // for as long as that program listens there.
  void BarOtherJobs(size_t first_fallback, const std::optional<Address>& peer);
  // Restores to addresses() each address that BarOtherJobs() left out, if the unrelated server that
  // was listening there has gone.
  void LiftBars();
  // Returns the first address that BarOtherJobs() is keeping out of addresses(), if any.
  std::optional<Address> barred() const;

  const std::vector<Address>& addresses() const { return addresses_; }
  // The latest DNS answer since LookUp() was last called, if any. Its list of addresses is left
  // empty: use addresses().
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
  // For each family, when the look-up that supplied the current addresses was started. A late
  // answer to an older look-up must not replace them.
  Time ipv4_asked_at_;
  Time ipv6_asked_at_;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_ADDRESS_BOOK_H_
