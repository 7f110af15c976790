#include "route/target.h"

#include <algorithm>
#include <random>

#include <absl/strings/ascii.h>

#include "support/testing.h"

namespace redial::test {
namespace {

using internal::ParseTarget;
using internal::Target;
using Pairs = std::vector<std::pair<std::string, std::string>>;

TEST(Target, IsReadAsPeopleTypeIt) {
  for (const auto& [typed, clean] : Pairs{
           {" \tAggregator:80\r\n", "aggregator:80"},
           {"\xEF\xBB\xBFps-0.svc:80\xC2\xA0", "ps-0.svc:80"},
           {"HTTP://host:80/", "host:80"},
           {"grpc://host:080", "host:80"},
           {"tcp://[0:0::1]:80", "[::1]:80"},
           {"DNS:///Host.:80", "host.:80"},
           {"dns:host:80", "host:80"},
           {"dns:53", "dns:53"},
           {"123456789012:80", "123456789012:80"},
           {"trainer.1:80", "trainer.1:80"},
           {"host:HTTPS", "host:443"},
           {"dns:///%5B::1%5D:80", "[::1]:80"},
           {"[::FFFF:10.0.0.1]:80", "10.0.0.1:80"},
           {"[fe80::1%lo]:80", "[fe80::1%lo]:80"},
           {"[fe80::1%25lo]:80", "[fe80::1%lo]:80"},
           {"UNIX:/Run/A.sock", "unix:/Run/A.sock"},
           {"unix:///run/a%20b", "unix:/run/a b"},
           {"unix-abstract:Name", "unix-abstract:Name"},
           {"IPv4:10.0.0.1:1, 10.0.0.2:2,", "ipv4:10.0.0.1:1,10.0.0.2:2"},
           {"ipv6:[::1]:1,[::2]:2", "ipv6:[::1]:1,[::2]:2"},
           {"vsock:3:5000", "vsock:3:5000"},
           {"XDS:///Name", "xds:///Name"},
           {"xds:name", "xds:name"},
           {"xds:name:80", "xds:name:80"},
           {"dns://10.0.0.1/host:80", "dns://10.0.0.1/host:80"},
       }) {
    const auto target = ParseTarget(typed);
    ASSERT_TRUE(target.ok()) << target.status();
    EXPECT_EQ(target->text, clean);
    EXPECT_FALSE(target->tls) << typed;
  }
}

TEST(Target, SecureSchemesTurnTlsOn) {
  EXPECT_TRUE(ParseTarget("https://host:443")->tls);
  EXPECT_TRUE(ParseTarget("GRPCS://host:443/")->tls);
}

TEST(Target, ImpossibleOneIsRefusedWithItsReasonOrCorrection) {
  for (const auto& [typed, said] : Pairs{
           {" ", "empty"},
           {"host", "write host:PORT"},
           {"host:", "port is missing"},
           {"[::1]", "write [::1]:PORT"},
           {"host:0", "1 to 65535"},
           {"host:65536", "1 to 65535"},
           {"host:-1", "1 to 65535"},
           {"host:99999999999999999999", "1 to 65535"},
           {"::1:39889", "write [::1]:39889"},
           {":80", "write localhost:80"},
           {"8080", "write localhost:8080"},
           {"host : 80", "write host:80"},
           {"host 80", "write host:80"},
           {"\"host:80\"", "write host:80"},
           {"my host:80", "only ASCII letters"},
           {"a..b:80", "1 to 63"},
           {std::string(254, 'a') + ":80", "253"},
           {"256.0.0.1:80", "not a valid IPv4"},
           {"127.1:80", "not a valid IPv4"},
           {"[host]:80", "no valid IPv6"},
           {"http://host:80/api", "write http://host:80"},
           {"dns://host:80", "write dns:///host:80"},
           {"/run/a.sock", "write unix:/run/a.sock"},
           {"unix://run/a.sock", "write unix:/run/a.sock"},
           {"unix:", "path is missing"},
           {"unix:/" + std::string(107, 'a'), "107"},
           {"ipv4:host:80", "only addresses"},
           {"ipv4:10.0.0.1", "port is missing"},
           {"host\n:80", "control character"},
       }) {
    const absl::Status status = ParseTarget(typed).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status)) << typed;
    EXPECT_THAT(Message(status), HasSubstr(said)) << typed;
  }
}

TEST(Target, NoPortMeans443OnlyUnderTls) {
  EXPECT_EQ(ParseTarget("https://Host")->text, "host:443");
  EXPECT_EQ(ParseTarget("dns:///[::1]", internal::Syntax::kTls)->text, "[::1]:443");
  EXPECT_FALSE(ParseTarget("http://host").ok());
}

TEST(Target, SuggestsNoSpellingThatCannotWork) {
  for (const std::string& typed :
       {"unix:/" + std::string(200, 'a'), "/" + std::string(200, 'a'), std::string("unix:"),
        std::string("ipv4:"), std::string("http:/host"), std::string("dns:")}) {
    EXPECT_THAT(Message(ParseTarget(typed).status()), Not(HasSubstr("write"))) << typed;
  }
}

TEST(Target, NeverShowsASecret) {
  for (const char* typed :
       {"user:hunter2@host:80", "https://user:hunter2@host:80", "http://user:a/b@hunter2@host:80",
        "host:80?token=hunter2", "host:80?token=a@hunter2", "xds://user:hunter2@authority/name",
        "custom:///name?key=hunter2", "dns://user:hunter2@10.0.0.1/host:80"}) {
    const auto target = ParseTarget(typed);
    EXPECT_THAT(target.ok() ? target->text : Message(target.status()), Not(HasSubstr("hunter2")));
  }
}

TEST(TargetProperty, DecorationChangesNothing) {
  std::mt19937 random(1);
  const auto pick = [&](std::vector<std::string> all) { return all[random() % all.size()]; };
  for (int i = 0; i < 5000; ++i) {
    const std::string clean = pick({"10.1.2.3", "[2001:db8::a]", "ps-0.job_1.svc", "localhost"}) +
                              ":" + std::to_string(1 + random() % 65535);
    std::string typed =
        pick({"", " ", "\t"}) + pick({"", "http://", "grpc://", "tcp://", "dns:///"});
    typed += clean + pick({"", "/"}) + pick({"", " ", "\r\n"});
    for (char& c : typed) c = random() % 2 == 0 ? absl::ascii_toupper(c) : c;
    const auto target = ParseTarget(typed);
    ASSERT_TRUE(target.ok()) << target.status();
    ASSERT_EQ(target->text, clean);
  }
}

TEST(TargetProperty, AnyTextGivesBoundedPrintableOutput) {
  const std::vector<std::string> parts = {
      ":",    "/",    "[",   "]",    "@",   "%",    ",",
      " ",    "1",    "::1", "unix", "dns", "ipv4", "//",
      "\033", "\xFF", "a",   "?",    ".",   "80",   std::string(400, 'x')};
  std::mt19937 random(2);
  for (int i = 0; i < 20000; ++i) {
    std::string typed;
    for (size_t n = random() % 8; n > 0; --n) typed += parts[random() % parts.size()];
    const auto target = ParseTarget(typed);
    const std::string shown = target.ok() ? target->text : Message(target.status());
    ASSERT_LT(shown.size(), 800U);
    ASSERT_TRUE(std::all_of(shown.begin(), shown.end(), absl::ascii_isprint)) << shown;
    if (target.ok() && target->kind == Target::Kind::kHost) {
      ASSERT_EQ(ParseTarget(shown).value().text, shown);
    }
  }
}

}  // namespace
}  // namespace redial::test
