#ifndef REDIAL_OPTIONS_PLAN_H_
#define REDIAL_OPTIONS_PLAN_H_

#include <memory>
#include <string>

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include "options/destination.h"
#include "options/service_config.h"
#include "redial/options.h"

namespace redial::internal {

// A target and its options, checked and worked out. It never changes, so any thread may read it.
struct Plan : Destination {
  Options options;  // without the log and the callbacks, which go when the connection closes
  ServiceConfig service_config;
  std::string name_override;  // the name to verify, if it is not the one dialled
  std::string authority;      // of each call; empty if gRPC decides
  bool balanced = false;      // the user's own policy spreads calls over the addresses
  bool steerable = false;     // nothing in the target or the options rules steering out
};

// Reads the proxy variables. Fails with InvalidArgument. A target with no port gets 443 under TLS,
// and otherwise `default_port`, unless that is zero.
absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(absl::string_view target,
                                                     const Options& options, int default_port = 0);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_PLAN_H_
