#include <cstdint>

#include "dial/reply.h"
#include "require.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using redial::internal::ParseReply;
  using redial::internal::ParseTunnelReply;
  using Kind = redial::internal::Reply::Kind;
  const absl::string_view bytes(reinterpret_cast<const char*>(data), size);
  const redial::internal::Reply whole = ParseReply(bytes, true);
  Require(whole.kind != Kind::kSilent && ParseTunnelReply(bytes, true).kind != Kind::kSilent);
  RequirePrintable(whole.text, 63);
  RequirePrintable(ParseTunnelReply(bytes, false).schemes, 80);
  redial::internal::Http2Exchange exchange(/*try_large_frame=*/true);
  exchange.Feed(bytes.substr(0, size / 2), false);
  exchange.Feed(bytes.substr(size / 2), true);
  Require(exchange.done() && exchange.reply().kind == whole.kind);
  // Where the packets happen to end must not change the answer.
  for (size_t part = 0; part < std::min<size_t>(size, 80); ++part) {
    const Kind early = ParseReply(bytes.substr(0, part), false).kind;
    Require(early == Kind::kSilent || early == whole.kind);
  }
  return 0;
}
