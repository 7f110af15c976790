#include "dial/reply.h"

#include "support/testing.h"

namespace redial::test {
namespace {

using Kind = internal::Reply::Kind;

TEST(Reply, IsTheSameHoweverTheBytesAreSplit) {
  using std::string_literals::operator""s;
  for (const auto& [bytes, kind] : {std::pair("\0\0\6\4\0\0\0\0\0\0\3\0\0\0\1"s, Kind::kHttp2),
                                    std::pair("\x16\3\3\0\x7a"s, Kind::kTls),
                                    std::pair("HTTP/1.1 400 Bad Request\r\n"s, Kind::kHttp1),
                                    std::pair("SSH-2.0-OpenSSH\r\n"s, Kind::kOther),
                                    std::pair("\0\0\0\0\0\0\0\0\0"s, Kind::kOther)}) {
    EXPECT_EQ(internal::ParseReply(bytes, false).kind, kind);
    for (size_t size = 0; size < bytes.size(); ++size) {
      EXPECT_THAT(internal::ParseReply(bytes.substr(0, size), false).kind,
                  testing::AnyOf(Kind::kSilent, kind));
      EXPECT_NE(internal::ParseReply(bytes.substr(0, size), true).kind, Kind::kSilent);
    }
  }
  EXPECT_EQ(internal::ParseTunnelReply("HTTP/1.0 200 OK\r\n", false).kind, Kind::kSilent);
  EXPECT_EQ(internal::ParseTunnelReply("HTTP/1.0 200 OK\r\n\r\n", false).status, 200);
}

TEST(Reply, ProxysHeadersGiveItsSchemesAndItsReason) {
  EXPECT_EQ(
      internal::ParseTunnelReply(
          "HTTP/1.1 407 No\r\nproxy-authenticate:  NEGOTIATE\r\nProxy-Authenticate: NTLM\r\n\r\n",
          false)
          .schemes,
      "NTLM or Negotiate");
  EXPECT_TRUE(
      internal::ParseTunnelReply("HTTP/1.1 503 No\r\nX-Squid-Error: ERR_DNS_FAIL 0\r\n\r\n", false)
          .unknown_name);
}

TEST(Http2Exchange, TellsAGreetingFromAnAcknowledgement) {
  using internal::Http2Fault;
  using std::string_literals::operator""s;
  const std::string greeting = "\0\0\0\4\0\0\0\0\0"s;
  const std::string acknowledgement = "\0\0\0\4\1\0\0\0\0"s;
  internal::Http2Exchange rejected(true);
  rejected.Feed(greeting, /*ended=*/true);
  EXPECT_EQ(rejected.fault(), Http2Fault::kOpeningRejected);
  internal::Http2Exchange accepted(true);
  EXPECT_GT(accepted.Feed(greeting + acknowledgement, false).size(), 9000U);
  EXPECT_EQ(accepted.fault(), Http2Fault::kLargeFrameLost);
  accepted.Feed(
      "\0\0\x08\6\1\0\0\0\0"
      "12345678"s,
      false);
  EXPECT_TRUE(accepted.done() && accepted.fault() == Http2Fault::kNone);
}

}  // namespace
}  // namespace redial::test
