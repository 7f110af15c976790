#ifndef REDIAL_TESTS_SUPPORT_NETWORK_H_
#define REDIAL_TESTS_SUPPORT_NETWORK_H_

#include <string>

#include <gtest/gtest.h>

#include "support/name_server.h"

// Begins a test that needs a network of its own. The test runs again in fresh namespaces, where
// kHostA and kHostB are this machine and the name server is 127.0.0.1.
#define REQUIRE_OWN_NETWORK()                                               \
  if (!::redial::test::InOwnNetwork()) {                                    \
    if (!::redial::test::CanMakeNetwork()) {                                \
      GTEST_SKIP() << "needs ip, nft, and permission to run: unshare -rnm"; \
    }                                                                       \
    return ::redial::test::RerunInOwnNetwork();                             \
  }

namespace redial::test {

// With REDIAL_TEST_NO_SKIPS set, a machine that cannot fails the test.
bool CanMakeNetwork();
void RerunInOwnNetwork();

// Replaces the nftables rule for incoming packets. Empty: none.
void Firewall(const std::string& rule);

}  // namespace redial::test

#endif  // REDIAL_TESTS_SUPPORT_NETWORK_H_
