#include <sys/socket.h>

#include <fstream>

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

}  // namespace
}  // namespace redial::test
