#ifndef REDIAL_TESTS_SUPPORT_HUB_H_
#define REDIAL_TESTS_SUPPORT_HUB_H_

#include <optional>
#include <string>

#include "support/name_server.h"
#include "support/server.h"
#include "support/sockets.h"

namespace redial::test {

// A server on kHostA, which a name leads to. It needs the test's own network.
struct Hub {
  Hub() { dns.Set("hub.test", {kHostA}); }

  const Port port;
  const std::string target = port.On("hub.test");
  NameServer dns;
  std::optional<Server> server{std::in_place, port.On(kHostA)};
};

}  // namespace redial::test

#endif  // REDIAL_TESTS_SUPPORT_HUB_H_
