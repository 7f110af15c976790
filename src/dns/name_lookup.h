#ifndef REDIAL_DNS_NAME_LOOKUP_H_
#define REDIAL_DNS_NAME_LOOKUP_H_

#include <functional>
#include <string>

#include "diagnosis/observation.h"
#include "runtime/system.h"

namespace redial::internal {

enum class Sources {
  // Ask c-ares first, as gRPC does. Then ask the system's resolver, if it might know a name that
  // c-ares does not.
  kAll,
  // Ask only the system's resolver, which uses the same name servers as c-ares.
  kSystem,
};

enum class Progress {
  kPartial,
  kDone,
  // The look-up has finished without an address, even though the system's resolver was asked.
  kSystemInVain,
};

// Looks a name up once. c-ares asks for each address family separately, so that one cannot hold up
// the other, and `on_answer` may get a partial result first. `on_answer` never runs before this
// returns, and may destroy the Job. Under GRPC_DNS_RESOLVER=native, only the system's resolver is
// asked. Use only on the event-loop thread.
Job StartLookup(const std::string& name, int port, Sources sources,
                std::function<void(const Lookup&, Progress)> on_answer);

}  // namespace redial::internal

#endif  // REDIAL_DNS_NAME_LOOKUP_H_
