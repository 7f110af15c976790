#ifndef REDIAL_DNS_SHARED_RESOLVER_H_
#define REDIAL_DNS_SHARED_RESOLVER_H_

#include <functional>
#include <memory>
#include <string>

#include "diagnosis/observation.h"

namespace redial::internal {

// Looks one connection's name up. Destroying it ends its callbacks.
class Resolver {
 public:
  virtual ~Resolver() = default;
  // Asks for a fresh answer. It may come in parts, one for each address family.
  virtual void Ask() = 0;
};

// Besides the answers that it asked for, `on_answer` gets another connection's news that a name
// which was missing is there. All the resolvers for one name share their look-ups, so a name server
// hears little more from a thousand connections than from one. Loop only.
std::unique_ptr<Resolver> OpenSharedResolver(const std::string& name, int port,
                                             std::function<void(const Lookup&)> on_answer);

}  // namespace redial::internal

#endif  // REDIAL_DNS_SHARED_RESOLVER_H_
