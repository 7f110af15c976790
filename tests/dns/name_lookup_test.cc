#include <malloc.h>
#include <netdb.h>
#include <sys/socket.h>

#include <fstream>

#include "dns/address_order.h"
#include "support/network.h"
#include "support/server.h"
#include "support/testing.h"

namespace redial::test {
namespace {

// One attempt must do, and both Connect and Check must find the server.
void ExpectFound(const Port& port, const std::string& host) {
  const Server server(port.On(host));
  Options options = Quiet();
  options.max_attempts = 1;
  EXPECT_EQ(OpenReady(port.On("hub.test"), options).diagnosis().address, port.On(host));
  EXPECT_EQ(Check(port.On("hub.test"), options)->address, port.On(host));
}

TEST(Lookup, FindsOneFamilyWhileTheOtherFailsOrIsSilent) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  NameServer dns;
  dns.Set("hub.test", {kHostA, "::1"});
  for (std::atomic<bool>* fault : {&dns.silent, &dns.failing}) {
    *fault = true;
    dns.healthy_family = AF_INET;
    ExpectFound(port, kHostA);
    dns.healthy_family = AF_INET6;
    ExpectFound(port, "[::1]");
    *fault = false;
  }
}

TEST(Lookup, FindsANameInTheHostsFileWhileTheNameServerIsDeadOrSilent) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  std::ofstream("/etc/hosts", std::ios::app) << kHostA << " hub.test\n";
  ExpectFound(port, kHostA);
  NameServer dns;
  dns.silent = true;
  ExpectFound(port, kHostA);
}

// c-ares gives up at a search domain that fails, and the C library goes on to the next.
TEST(Lookup, FindsWhatOnlyTheSystemsResolverWould) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  std::ofstream("/etc/resolv.conf", std::ios::app)
      << "search broken.test good.test\noptions ndots:5\n";
  NameServer dns;
  dns.Set("hub.test.broken.test", {NameServer::kFails});
  dns.Set("hub.test.good.test", {kHostA});
  ExpectFound(port, kHostA);
}

TEST(Lookup, AsksOnlyTheSystemWhereGrpcDoes) {
  REQUIRE_OWN_NETWORK();
  const Variable native("GRPC_DNS_RESOLVER", "native");
  const Port port;
  const Server other_job(port.v6());
  NameServer dns;
  std::ofstream("/etc/resolv.conf", std::ios::app)
      << "search first.test second.test\noptions ndots:5\n";
  dns.Set("hub.test.first.test", {kHostA});
  dns.Set("hub.test.second.test", {"::1"});
  ExpectFound(port, kHostA);
  std::ofstream("/etc/hosts", std::ios::app) << kHostB << " hub.test\n";
  ExpectFound(port, kHostB);
}

TEST(Lookup, KeepsMemoryFlatThroughALongOutage) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  NameServer dns;
  std::ofstream("/etc/resolv.conf", std::ios::app) << "search first.test second.test\n";
  dns.Set("hub.test", {kHostA});
  Options options = Quiet();
  options.backoff = {Milliseconds(1), 1, Milliseconds(1), 0};
  for (const char* name : {"missing.test", "hub.test"}) {
    const Connection connection = Open(port.On(name), options);
    // The least of several samples leaves out what a look-up that is under way holds.
    const auto heap_after = [&](int attempts) {
      AwaitAttempts(connection, attempts);
      size_t least = std::numeric_limits<size_t>::max();
      for (int sample = 0; sample < 50; ++sample) {
        AwaitAttempts(connection, 1);
        least = std::min(least, mallinfo2().uordblks);
      }
      return least;
    };
    const size_t early = heap_after(300);
    const size_t late = heap_after(3000);
    std::cout << name << ": " << early << " bytes, and then " << late << "\n";
    EXPECT_LE(late, early + 24000) << name;  // the smallest leak would be twice that
  }
}

// A look-up is two questions, one for each family.
TEST(Lookup, MissingNameIsAskedForOnceAnAttemptThoughTheSystemMayKnowMore) {
  REQUIRE_OWN_NETWORK();
  const Variable resolver("GRPC_DNS_RESOLVER", "native");
  NameServer dns;
  Options options = Quiet();
  options.backoff = Backoff::Local();
  options.max_attempts = 20;
  EXPECT_EQ(GetDiagnosis(Connect("hub.test.:1", options).status())->cause, Cause::kNameNotFound);
  EXPECT_THAT(dns.questions, AllOf(testing::Ge(2 * 20), testing::Le(2 * 25)));
}

TEST(Lookup, ConnectionsToOneNameShareTheirLookUpsAndAllHearOfItsReturn) {
  REQUIRE_OWN_NETWORK();
  const Port port;
  NameServer dns;
  const Group group = Group::Open(std::vector(100, port.On("hub.test")), Quiet()).value();
  AwaitAttempts(group.connections().back(), 5);
  int64_t attempts = 0;
  for (const Connection& connection : group.connections())
    attempts += connection.counters().attempts;
  EXPECT_LT(dns.questions, 2 * attempts / 4);
  const Server server(port.On(kHostA));
  dns.Set("hub.test", {kHostA});
  EXPECT_TRUE(group.WaitAll().ok());
}

TEST(Lookup, FirstAddressIsTheOneThatTheSystemPutsFirst) {
  REQUIRE_OWN_NETWORK();
  Shell("ip address add 2001:db8::1 dev lo nodad && ip address add 2002:c000:20a::1 dev lo nodad");
  const Port port;
  NameServer dns;
  const Server server(port.On("[::]"));
  for (const char* v6 : {"2001:db8::1", "2002:c000:20a::1", "2001:db8::ffff"}) {
    for (const char* v4 : {kHostA, "127.0.0.2"}) {
      dns.Set("hub.test", {v6, v4});
      addrinfo* found = nullptr;
      ASSERT_EQ(getaddrinfo("hub.test", std::to_string(port.number()).c_str(), nullptr, &found), 0);
      const internal::Address first(found->ai_addr, found->ai_addrlen);
      freeaddrinfo(found);
      EXPECT_EQ(Check(port.On("hub.test"))->addresses.at(0).address, first.ToString())
          << v6 << " " << v4;
    }
  }
}

TEST(AddressOrder, FollowsTheSourceAddressAndGaiConf) {
  const auto ip = [](const char* text) { return *internal::Address::FromIp(text, 0); };
  const auto v6_goes_first = [&](const char* conf,
                                 const std::optional<internal::Address>& v6_source) {
    const internal::AddressPolicy policy(conf);
    return policy.Rank(ip("2001:db8::1"), v6_source) >
           policy.Rank(ip("192.0.2.1"), ip("192.0.2.9"));
  };
  EXPECT_TRUE(v6_goes_first("", ip("2001:db8::9")));
  EXPECT_FALSE(v6_goes_first("", std::nullopt));
  EXPECT_FALSE(v6_goes_first("", ip("fe80::9")));
  EXPECT_FALSE(v6_goes_first("", ip("fd00::9")));
  EXPECT_FALSE(
      v6_goes_first("# IPv4 first\r\nprecedence ::ffff:0:0/96\t100 # here\r\n", ip("2001:db8::9")));
  EXPECT_TRUE(
      v6_goes_first("#precedence ::ffff:0:0/96 100\nprecedence nonsense", ip("2001:db8::9")));
  EXPECT_THAT(internal::Interleave({ip("192.0.2.1"), ip("192.0.2.2"), ip("192.0.2.3"), ip("::1")}),
              ElementsAre(ip("192.0.2.1"), ip("::1"), ip("192.0.2.2"), ip("192.0.2.3")));
}

}  // namespace
}  // namespace redial::test
