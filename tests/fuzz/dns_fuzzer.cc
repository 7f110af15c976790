#include <cstdint>

#include "channel/dns_message.h"
#include "require.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using redial::internal::ParseDnsQuery;
  const absl::string_view packet(reinterpret_cast<const char*>(data), size);
  const auto query = ParseDnsQuery(packet);
  if (!query) return 0;
  Require(query->name.size() <= 253);
  for (const std::string& reply :
       {MakeDnsAnswer(*query, ""), MakeDnsAnswer(*query, "0123456789abcdef"),
        MakeDnsRefusal(*query)}) {
    // A reply is never much longer than its query, and is never taken for one.
    Require(reply.size() <= size + 28 && reply.substr(0, 2) == packet.substr(0, 2) &&
            !ParseDnsQuery(reply));
  }
  return 0;
}
