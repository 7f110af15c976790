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

// `on_answer` gets the results of this resolver's look-ups. After a result with no address, it also
// runs if another connection's look-up finds the name. All the resolvers for one name share their
// look-ups, so a thousand connections send few more queries than one. Use only on the event-loop
// thread.
std::unique_ptr<Resolver> OpenSharedResolver(const std::string& name, int port,
                                             std::function<void(const Lookup&)> on_answer);

}  // namespace redial::internal

#endif  // REDIAL_DNS_SHARED_RESOLVER_H_
