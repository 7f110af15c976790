#include "route/route.h"

#include <map>

#include "support/testing.h"

namespace redial::test {
namespace {

using internal::Address;
using internal::Route;
using Variables = std::map<std::string, std::string>;

Route RouteTo(const std::string& target, const Variables& variables = {}, bool fallback = true,
              int grpc_release = 1051) {
  internal::RouteRules rules;
  rules.fallback = fallback;
  rules.proxy.grpc_release = grpc_release;
  rules.proxy.variables = [&](const char* name) {
    return variables.count(name) != 0 ? std::optional(variables.at(name)) : std::nullopt;
  };
  for (const char* host : {"10.0.0.1", "127.0.1.1", "127.0.0.1"}) {
    rules.localhost.push_back(*Address::FromIp(host, 0));
  }
  return MakeRoute(internal::ParseTarget(target).value(), rules);
}

std::vector<std::string> Hosts(const Route& route) {
  std::vector<std::string> hosts;
  for (const Address& address : route.addresses) hosts.push_back(address.Host());
  return hosts;
}

TEST(Route, FallbackStartsWithTheAddressDialledAndStaysOnLoopback) {
  EXPECT_THAT(Hosts(RouteTo("127.0.0.1:1")), ElementsAre("127.0.0.1", "127.0.1.1", "::1"));
  EXPECT_THAT(Hosts(RouteTo("0.0.0.0:1")), ElementsAre("127.0.0.1", "127.0.1.1", "::1"));
  EXPECT_THAT(Hosts(RouteTo("localhost:1")), ElementsAre("127.0.1.1", "127.0.0.1", "::1"));
  EXPECT_THAT(Hosts(RouteTo("[::1]:1")), ElementsAre("::1", "127.0.0.1", "127.0.1.1"));
  EXPECT_THAT(Hosts(RouteTo("[::]:1")), ElementsAre("::1", "127.0.0.1", "127.0.1.1"));
}

TEST(Route, OtherHostsGetOnlyTheirOwnAddresses) {
  EXPECT_THAT(Hosts(RouteTo("127.0.0.2:1")), ElementsAre("127.0.0.2"));
  EXPECT_THAT(Hosts(RouteTo("ipv4:127.0.0.1:1")), ElementsAre("127.0.0.1"));
  EXPECT_THAT(Hosts(RouteTo("127.0.0.1:1", {}, /*fallback=*/false)), ElementsAre("127.0.0.1"));
  EXPECT_EQ(RouteTo("host:1").uri, "dns:///host:1");
}

TEST(Route, LoopbackNeverUsesAProxy) {
  for (const char* target : {"127.9.9.9:1", "[::1]:1", "localhost:1", "0.0.0.0:1", "unix:/a",
                             "ipv4:127.0.0.1:1,127.0.0.2:1", "unix-abstract:a", "vsock:3:1",
                             "dns://10.0.0.1/localhost:1"}) {
    const Route route = RouteTo(target, {{"grpc_proxy", "http://proxy:1"}});
    EXPECT_TRUE(route.direct && !route.proxy) << target;
  }
}

TEST(Route, ProxyFollowsTheRulesOfGrpc) {
  const std::string proxy = "http://proxy:3128";
  const std::vector<std::pair<Variables, std::string>> cases = {
      {{{"http_proxy", proxy}}, "http_proxy"},
      {{{"http_proxy", proxy}, {"https_proxy", proxy}}, "https_proxy"},
      {{{"https_proxy", proxy}, {"grpc_proxy", proxy}}, "grpc_proxy"},
      {{{"grpc_proxy", proxy}, {"grpc.http_proxy", proxy}}, "grpc.http_proxy"},
      {{{"http_proxy", proxy}, {"https_proxy", ""}}, ""},
      {{{"HTTP_PROXY", proxy}}, ""},
      {{{"http_proxy", "proxy:3128"}}, ""},
      {{{"http_proxy", "socks5://proxy:1"}}, ""},
      {{{"http_proxy", proxy}, {"no_proxy", "other, .SVC"}}, ""},
      {{{"http_proxy", proxy}, {"no_proxy", "*,"}}, "http_proxy"},
      {{{"http_proxy", proxy}, {"no_proxy", "svc"}, {"no_grpc_proxy", "other"}}, "http_proxy"},
  };
  for (const auto& [variables, expected] : cases) {
    const Route route = RouteTo("ps.svc:1", variables);
    EXPECT_EQ(route.proxy ? route.proxy->variable : "", expected)
        << testing::PrintToString(variables);
  }
  const Variables block = {{"http_proxy", proxy}, {"no_proxy", "10.0.0.0/9"}};
  EXPECT_FALSE(RouteTo("10.127.0.1:1", block).proxy);
  EXPECT_TRUE(RouteTo("10.128.0.1:1", block).proxy);
}

TEST(Route, ProxyRulesAreThoseOfTheGrpcThatIsLinked) {
  const Variables at_sign = {{"https_proxy", "http://user:made%40up@proxy:1"}};
  EXPECT_FALSE(RouteTo("host:1", at_sign, true, 1072).proxy);
  EXPECT_EQ(RouteTo("host:1", at_sign, true, 1073).proxy.value().user_info, "user:made@up");
  const Variables by_address = {{"GRPC_ADDRESS_HTTP_PROXY", "10.0.0.9:1"}};
  EXPECT_FALSE(RouteTo("host:1", by_address, true, 1059).opaque);
  EXPECT_TRUE(RouteTo("host:1", by_address, true, 1060).opaque);
  EXPECT_FALSE(RouteTo("localhost:1", by_address, true, 1060).opaque);
}

TEST(Route, VariableThatIsNotReadAsMeantIsNamedWithTheReason) {
  const std::string proxy = "http://user:hunter2@proxy:3128";
  for (const auto& [variables, note] : std::vector<std::pair<Variables, std::string>>{
           {{{"HTTPS_PROXY", proxy}}, "does not read HTTPS_PROXY"},
           {{{"all_proxy", proxy}}, "does not read all_proxy"},
           {{{"https_proxy", "proxy:3128"}},
            "https_proxy and dials directly, because it has no scheme"},
           {{{"https_proxy", "https://proxy:3128"}}, "lower-case http://"},
           {{{"https_proxy", " " + proxy}}, "stray character"},
           {{{"http_proxy", proxy}, {"https_proxy", ""}},
            "ignores http_proxy and dials directly, because https_proxy is empty"},
           {{{"https_proxy", "http://user:hunter2%40@proxy:1"}}, "%40"},
           {{{"https_proxy", proxy}, {"NO_PROXY", ".svc"}}, "reads no_proxy, not NO_PROXY"},
           {{{"https_proxy", proxy}, {"no_proxy", ".svc"}, {"no_grpc_proxy", "a"}},
            "reads no_grpc_proxy, not no_proxy"},
           {{{"https_proxy", proxy}, {"no_proxy", "*.svc"}}, "no wildcard"},
           {{{"https_proxy", proxy}, {"no_proxy", "a;ps.svc:1"}}, "only commas"},
           {{{"https_proxy", proxy}}, ""},
           {{{"https_proxy", proxy}, {"no_proxy", "other"}}, ""},
           {{{"HTTPS_PROXY", proxy}, {"NO_PROXY", ".svc"}}, ""},
           {{}, ""}}) {
    const std::string said = RouteTo("ps.svc:1", variables).proxy_note;
    EXPECT_THAT(said, AllOf(HasSubstr(note), Not(HasSubstr("hunter2"))));
    EXPECT_EQ(said.empty(), note.empty()) << said;
  }
}

TEST(Route, ProxyPasswordIsNeverTakenForItsHost) {
  const Route good = RouteTo("host:1", {{"http_proxy", "http://user:p%23w@[::1]/"}});
  EXPECT_EQ(good.proxy->user_info, "user:p#w");
  EXPECT_EQ(good.proxy->host, "::1");
  EXPECT_EQ(good.proxy->port, 443);
  const Route unescaped = RouteTo("host:1", {{"http_proxy", "http://user:123#w@proxy:1"}});
  EXPECT_EQ(unescaped.proxy->host, "");
  EXPECT_EQ(unescaped.proxy->port, 0);
}

}  // namespace
}  // namespace redial::test
