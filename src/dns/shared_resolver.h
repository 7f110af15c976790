#ifndef REDIAL_DNS_SHARED_RESOLVER_H_
#define REDIAL_DNS_SHARED_RESOLVER_H_

#include <functional>
#include <memory>
#include <string>

#include "diagnosis/observation.h"

namespace redial::internal {

// Resolves the host name of one connection. No callback runs after the Resolver is destroyed.
class Resolver {
 public:
  virtual ~Resolver() = default;
  // Asks for a fresh answer. It may come in parts, one for each address family.
  virtual void Ask() = 0;
};

// `on_answer` gets the results of this resolver's look-ups. If the latest result had no address,
// `on_answer` is also called when another connection's look-up resolves the same name. All the
// resolvers for one name share their look-ups, so a thousand connections send few more queries than
// one. Use only on the event-loop thread.
std::unique_ptr<Resolver> OpenSharedResolver(const std::string& name, int port,
                                             std::function<void(const Lookup&)> on_answer);

}  // namespace redial::internal

#endif  // REDIAL_DNS_SHARED_RESOLVER_H_
