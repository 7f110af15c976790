#ifndef REDIAL_SUPERVISOR_LATEST_ANSWER_H_
#define REDIAL_SUPERVISOR_LATEST_ANSWER_H_

#include <algorithm>
#include <vector>

#include "diagnosis/observation.h"
#include "supervisor/world.h"

namespace redial::internal {

// The addresses that a target has now. A look-up that fails or is silent keeps them, for each
// address family by itself, and "no such name" clears them.
class LatestAnswer {
 public:
  explicit LatestAnswer(std::vector<Address> fixed) : addresses_(std::move(fixed)) {}

  // True if the addresses have changed, other than in their order.
  bool Update(RequestId request, const Lookup& lookup) {
    if (lookup.kind != Lookup::Kind::kFound && lookup.kind != Lookup::Kind::kNotFound) return false;
    const auto replaces = [&](int family) {
      return family != lookup.unanswered_family && request >= AnsweredBy(family);
    };
    std::vector<Address> next;
    for (const Address& address : lookup.addresses) {
      if (replaces(address.family())) next.push_back(address);
    }
    for (const Address& address : addresses_) {
      if (!replaces(address.family())) next.push_back(address);
    }
    for (const int family : {AF_INET, AF_INET6}) {
      if (replaces(family)) AnsweredBy(family) = request;
    }
    next.swap(addresses_);
    return !std::is_permutation(next.begin(), next.end(), addresses_.begin(), addresses_.end());
  }

  const std::vector<Address>& addresses() const { return addresses_; }

 private:
  RequestId& AnsweredBy(int family) { return family == AF_INET ? ipv4_request_ : ipv6_request_; }

  std::vector<Address> addresses_;
  RequestId ipv4_request_ = 0;
  RequestId ipv6_request_ = 0;
};

}  // namespace redial::internal

#endif  // REDIAL_SUPERVISOR_LATEST_ANSWER_H_
