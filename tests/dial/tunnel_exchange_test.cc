#include "dial/tunnel_exchange.h"

#include <random>

#include "support/testing.h"

namespace redial::test {
namespace {

using internal::Socks;
using internal::TunnelExchange;
using namespace std::string_literals;  // NOLINT(google-build-using-namespace)

// Feeds `bytes` in pieces of random sizes, and gives those that are left for gRPC.
std::string Feed(TunnelExchange& exchange, std::string bytes, std::mt19937& random) {
  while (exchange.tunnel().pending() && !bytes.empty())
    bytes.erase(0, exchange.Read(bytes.substr(0, 1 + random() % 40), /*ended=*/false));
  return bytes;
}

TEST(TunnelExchange, ReadsNoByteOfTheServersHoweverTheyAreCut) {
  const std::string servers = "\0\0\0\4\0\0\0\0\0\r\n\r\n"s;
  std::mt19937 random(1);
  for (const auto& [url, answers] :
       {std::pair("http://gate:1", "HTTP/1.1 200 OK\r\nVia: gate\r\n\r\n"s),
        std::pair("socks5h://gate", "\5\0\5\0\0\1abcdpp"s),
        std::pair("socks5h://gate", "\5\0\5\0\0\3\4gatepp"s),
        std::pair("socks5h://a:b@gate", "\5\2\1\0\5\0\0\4abcdefghijklmnoppp"s)}) {
    const internal::Proxy proxy = internal::ParseProxy(url).value();
    for (int round = 0; round < 100; ++round) {
      TunnelExchange exchange(proxy, "hub.test", 80);
      ASSERT_EQ(Feed(exchange, answers + servers, random), servers) << url;
      ASSERT_TRUE(exchange.tunnel().open());
    }
  }
}

TEST(TunnelExchange, TellsEachWayInWhichSocksFails) {
  const internal::Proxy proxy = internal::ParseProxy("socks5h://a:b@gate").value();
  for (const auto& [answers, outcome] :
       {std::pair("\5\xff"s, Socks::kWantsPassword),
        std::pair("\5\2\1\1"s, Socks::kRejectsPassword),
        std::pair("\5\0"s, Socks::kHangsUpOnRequest), std::pair("\5\0\5\2"s, Socks::kForbids),
        std::pair("\5\0\5\4"s, Socks::kServerUnreachable),
        std::pair("\5\0\5\5"s, Socks::kServerRefuses), std::pair("\5\0\5\1"s, Socks::kFails),
        std::pair("HTTP/1.1"s, Socks::kNoAnswer), std::pair(""s, Socks::kNoAnswer)}) {
    TunnelExchange exchange(proxy, "hub.test", 80);
    exchange.Read(answers, /*ended=*/true);
    EXPECT_TRUE(exchange.tunnel().failed());
    EXPECT_EQ(exchange.tunnel().socks, outcome);
  }
}

TEST(ParseProxy, TakesWhatPeopleTypeAndNeverQuotesABadOne) {
  const internal::Proxy proxy = internal::ParseProxy(" SOCKS5H://me:p@s/s%21@[::1]/ ").value();
  EXPECT_EQ(std::tuple(proxy.host, proxy.port, proxy.user_info),
            std::tuple("::1", 1080, "me:p@s/s!"));
  for (const char* bad :
       {"me:hunter2@gate:1", "https://me:hunter2@gate:1", "http://me:hunter2",
        "http://me:hunter2@gate", "socks5://me:hunter2@", "http://gate:1/hunter2"}) {
    EXPECT_THAT(Message(internal::ParseProxy(bad).status()),
                AllOf(testing::StartsWith("proxy "), Not(HasSubstr("hunter2"))))
        << bad;
  }
}

}  // namespace
}  // namespace redial::test
