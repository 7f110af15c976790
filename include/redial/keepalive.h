#ifndef REDIAL_KEEPALIVE_H_
#define REDIAL_KEEPALIVE_H_

#include <absl/time/time.h>

namespace redial {

// A gRPC server with default settings disconnects a client that keeps pinging at a shorter
// `interval` than this default, or while no call is under way.
struct Keepalive {
  absl::Duration interval = absl::Minutes(5);  // silence before a ping
  absl::Duration timeout = absl::Seconds(20);  // an unanswered ping breaks the connection
  bool while_idle = false;                     // ping even when no call is under way
};

}  // namespace redial

#endif  // REDIAL_KEEPALIVE_H_
