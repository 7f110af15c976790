#ifndef REDIAL_PROBE_OBSERVER_H_
#define REDIAL_PROBE_OBSERVER_H_

#include <vector>

#include "diagnosis/observation.h"

namespace redial::internal {

// An address that is silent for this long no longer holds up the next (RFC 8305's connection
// attempt delay).
constexpr absl::Duration kHeadStart = absl::Milliseconds(250);

// A knock or a probe that is under way. Destroying it abandons the work.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual Observation SeenSoFar() const = 0;
};

struct KnockOrder {
  std::vector<Address> addresses;  // the most preferred first
  absl::Duration limit;            // for any one of them to answer
  absl::Duration repeat_after;     // for one that has refused, while another is still silent
  bool verify = false;  // an open port must also pass a gRPC handshake, and the health check
};

struct ProbeOrder {
  // The addresses of a name, if they are known. Otherwise the probe looks it up.
  std::vector<Address> addresses;
  absl::Duration limit;
  // Also make the health call where none is configured, and try a large packet.
  bool thorough = false;
};

}  // namespace redial::internal

#endif  // REDIAL_PROBE_OBSERVER_H_
