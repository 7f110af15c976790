#include "dns/address_order.h"

#include <array>
#include <fstream>
#include <sstream>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include "route/target.h"
#include "runtime/system.h"

namespace redial::internal {
namespace {

// The policy by which getaddrinfo() sorts addresses if /etc/gai.conf sets none, in that file's
// syntax. These are the C library's defaults, which predate RFC 6724 and keep IPv4 last.
constexpr const char* kDefaultPolicy = R"(
precedence ::1/128 50
precedence ::/0 40
precedence 2002::/16 30
precedence ::/96 20
precedence ::ffff:0:0/96 10
label ::1/128 0
label ::/0 1
label 2002::/16 2
label ::/96 3
label ::ffff:0:0/96 4
label fec0::/10 5
label fc00::/7 6
label 2001::/32 7)";
constexpr int kUnlisted = 40;

// Returns the 16 bytes of `address`, mapping IPv4 into IPv6 as the policy tables do.
std::string AsIpv6(const Address& address) {
  const std::string mapped = std::string(10, '\0') + "\xff\xff";
  return (address.family() == AF_INET ? mapped : "") + std::string(address.ip());
}

bool IsLinkLocal(const Address& address) {
  const absl::string_view ip = address.ip();
  if (address.is_loopback()) return true;
  return address.family() == AF_INET ? absl::StartsWith(ip, "\xa9\xfe")
                                     : SharePrefix(ip, "\xfe\x80", 10);
}

std::optional<Address> SourceFor(const Address& destination) {
  const Fd udp(socket(destination.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const Address any_port = destination.WithPort(1);
  if (connect(udp.get(), any_port.data(), any_port.size()) != 0) return std::nullopt;
  return OwnAddress(udp.get());
}

}  // namespace

AddressPolicy::AddressPolicy(const std::string& text) {
  Read(kDefaultPolicy);
  const std::vector<Row> precedences = std::exchange(precedences_, {});
  const std::vector<Row> labels = std::exchange(labels_, {});
  Read(text);
  if (precedences_.empty()) precedences_ = precedences;
  if (labels_.empty()) labels_ = labels;
}

const AddressPolicy& AddressPolicy::OfSystem() {
  static const auto* const kPolicy = [] {
    std::ostringstream text;
    text << std::ifstream("/etc/gai.conf").rdbuf();
    return new AddressPolicy(text.str());
  }();
  return *kPolicy;
}

void AddressPolicy::Read(const std::string& text) {
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::vector<absl::string_view> words = absl::StrSplit(
        line.substr(0, line.find('#')), absl::ByAnyChar(" \t\r/"), absl::SkipEmpty());
    if (words.size() != 4 || (words[0] != "precedence" && words[0] != "label")) continue;
    Row row{Address::FromIp(words[1], 0).value_or(Address()), 0, 0};
    if (!row.prefix.ip().empty() && absl::SimpleAtoi(words[2], &row.bits) &&
        absl::SimpleAtoi(words[3], &row.value))
      (words[0] == "label" ? labels_ : precedences_).push_back(row);
  }
}

int AddressPolicy::Find(const std::vector<Row>& table, const Address& address) {
  const Row* longest = nullptr;
  for (const Row& row : table) {
    if (SharePrefix(AsIpv6(address), AsIpv6(row.prefix), row.bits) &&
        (longest == nullptr || row.bits > longest->bits))
      longest = &row;
  }
  return longest != nullptr ? longest->value : kUnlisted;
}

// Applies rules 1, 2, 5, 6 and 8 of RFC 6724, which are those that can tell one family from the
// other.
std::vector<int> AddressPolicy::Rank(const Address& destination,
                                     const std::optional<Address>& source) const {
  return {static_cast<int>(source.has_value()),
          static_cast<int>(source && IsLinkLocal(*source) == IsLinkLocal(destination)),
          static_cast<int>(source && Find(labels_, *source) == Find(labels_, destination)),
          Find(precedences_, destination), static_cast<int>(IsLinkLocal(destination))};
}

bool GoesFirst(const Address& a, const Address& b) {
  const AddressPolicy& policy = AddressPolicy::OfSystem();
  return policy.Rank(a, SourceFor(a)) > policy.Rank(b, SourceFor(b));
}

std::vector<Address> Interleave(const std::vector<Address>& sorted) {
  std::array<std::vector<Address>, 2> families;
  for (const Address& address : sorted)
    families[address.family() == sorted[0].family() ? 0 : 1].push_back(address);
  std::vector<Address> all;
  for (size_t turn = 0; turn < sorted.size(); ++turn) {
    for (const std::vector<Address>& family : families) {
      if (turn < family.size() && all.size() < kMostAddresses) all.push_back(family[turn]);
    }
  }
  return all;
}

}  // namespace redial::internal
