#ifndef REDIAL_CHANNEL_DNS_MESSAGE_H_
#define REDIAL_CHANNEL_DNS_MESSAGE_H_

#include <cstdint>
#include <optional>
#include <string>

#include <absl/strings/string_view.h>

// As much of DNS (RFC 1035) as it takes to answer gRPC's resolver.
namespace redial::internal {

struct DnsQuery {
  static constexpr int kTypeA = 1;
  static constexpr int kTypeAaaa = 28;

  uint16_t id = 0;
  std::string name;  // in lower case, with no final dot
  int type = 0;
  std::string question;  // as it came, to be sent back
};

// Unset unless `packet` is a standard query with one question, of the Internet class.
std::optional<DnsQuery> ParseDnsQuery(absl::string_view packet);

// An answer that may not be cached. `ip` is 4 or 16 bytes, or empty for no record.
std::string MakeDnsAnswer(const DnsQuery& query, absl::string_view ip);
std::string MakeDnsRefusal(const DnsQuery& query);

}  // namespace redial::internal

#endif  // REDIAL_CHANNEL_DNS_MESSAGE_H_
