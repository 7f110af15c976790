#ifndef REDIAL_DNS_ADDRESS_ORDER_H_
#define REDIAL_DNS_ADDRESS_ORDER_H_

#include <optional>
#include <string>
#include <vector>

#include "route/address.h"

// The order in which a name's addresses are tried: the system's order (RFC 6724), with IPv4 and
// IPv6 alternating (RFC 8305).
namespace redial::internal {

// RFC 6724's table of precedences and labels.
class AddressPolicy {
 public:
  // Parses `text` as a gai.conf. As in the C library, any "precedence" line replaces all the
  // default precedences, and any "label" line all the default labels.
  explicit AddressPolicy(const std::string& text);
  // The first call reads /etc/gai.conf. Thread-safe.
  static const AddressPolicy& OfSystem();

  // Returns a sort key, which compares higher for a destination that is to be tried sooner.
  // `source` is the local address that would be used for `destination`, and is unset if there is no
  // route.
  std::vector<int> Rank(const Address& destination, const std::optional<Address>& source) const;

 private:
  struct Row {
    Address prefix;
    size_t bits;
    int value;
  };
  static int Find(const std::vector<Row>& table, const Address& address);
  void Read(const std::string& text);

  std::vector<Row> precedences_;
  std::vector<Row> labels_;
};

// Whether this machine's address policy puts `a` before `b`. This causes no network traffic.
bool GoesFirst(const Address& a, const Address& b);

// Reorders `sorted` so that the two address families alternate, and keeps at most kMostAddresses.
// The first address stays first.
std::vector<Address> Interleave(const std::vector<Address>& sorted);

}  // namespace redial::internal

#endif  // REDIAL_DNS_ADDRESS_ORDER_H_
