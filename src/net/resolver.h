#ifndef REDIAL_NET_RESOLVER_H_
#define REDIAL_NET_RESOLVER_H_

#include <functional>
#include <memory>
#include <string>

#include "net/world.h"

namespace redial::internal {

// As World::OpenResolver. All the resolvers for one name share their look-ups, so a name server
// hears little more from a thousand connections than from one. Loop only.
std::unique_ptr<Resolver> OpenSharedResolver(const std::string& name, int port,
                                             std::function<void(const Lookup&)> on_answer);

}  // namespace redial::internal

#endif  // REDIAL_NET_RESOLVER_H_
