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

// Returns a resolver for `name`. Resolvers that ask for the same name at about the same time share
// one DNS look-up. Use only on the event-loop thread.
//
// `on_answer` normally runs only in response to Ask(). But after an answer with no address, it also
// runs as soon as any other resolver finds an address for the name.
std::unique_ptr<Resolver> OpenSharedResolver(const std::string& name, int port,
                                             std::function<void(const Lookup&)> on_answer);

}  // namespace redial::internal

#endif  // REDIAL_DNS_SHARED_RESOLVER_H_
