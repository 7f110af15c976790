#include "channel/dns_message.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

namespace redial::internal {
namespace {

constexpr size_t kHeader = 12;
constexpr size_t kLongestLabel = 63;
constexpr size_t kLongestName = 253;
constexpr size_t kTypeAndClass = 4;
constexpr int kInternet = 1;
constexpr int kResponseAndOpcode = 0xf800;
constexpr int kAuthoritativeResponse = 0x8580;
constexpr int kRefused = 5;
constexpr int kPointerToQuestion = 0xc000 + kHeader;

int ReadWord(absl::string_view packet, size_t at) {
  return static_cast<unsigned char>(packet[at]) << 8 | static_cast<unsigned char>(packet[at + 1]);
}

std::string Words(std::initializer_list<int> words) {
  std::string bytes;
  for (const int word : words) bytes += {static_cast<char>(word >> 8), static_cast<char>(word)};
  return bytes;
}

}  // namespace

std::optional<DnsQuery> ParseDnsQuery(absl::string_view packet) {
  if (packet.size() <= kHeader || (ReadWord(packet, 2) & kResponseAndOpcode) != 0 ||
      ReadWord(packet, 4) != 1)
    return std::nullopt;
  DnsQuery query;
  size_t at = kHeader;
  for (size_t size = 0; (size = static_cast<unsigned char>(packet[at++])) != 0; at += size) {
    if (size > kLongestLabel || at + size >= packet.size()) return std::nullopt;
    const absl::string_view label = packet.substr(at, size);
    absl::StrAppend(&query.name, query.name.empty() ? "" : ".", absl::AsciiStrToLower(label));
    if (absl::StrContains(label, '.') || query.name.size() > kLongestName) return std::nullopt;
  }
  if (at + kTypeAndClass > packet.size() || ReadWord(packet, at + 2) != kInternet)
    return std::nullopt;
  query.id = ReadWord(packet, 0);
  query.type = ReadWord(packet, at);
  query.question = std::string(packet.substr(kHeader, at + kTypeAndClass - kHeader));
  return query;
}

std::string MakeDnsAnswer(const DnsQuery& query, absl::string_view ip) {
  std::string packet =
      Words({query.id, kAuthoritativeResponse, 1, ip.empty() ? 0 : 1, 0, 0}) + query.question;
  if (ip.empty()) return packet;
  // The two zeros are the time to live.
  return absl::StrCat(
      packet, Words({kPointerToQuestion, query.type, kInternet, 0, 0, static_cast<int>(ip.size())}),
      ip);
}

std::string MakeDnsRefusal(const DnsQuery& query) {
  return Words({query.id, kAuthoritativeResponse | kRefused, 1, 0, 0, 0}) + query.question;
}

}  // namespace redial::internal
