#ifndef REDIAL_OPTIONS_PLAN_H_
#define REDIAL_OPTIONS_PLAN_H_

#include <memory>
#include <string>

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include "redial/options.h"
#include "target/route.h"
#include "target/target.h"

namespace redial::internal {

enum class Security {
  kPlaintext,
  kTls,
  kOpaque,  // the user's own credentials: only gRPC can say what they accept
};

// A target and its options, checked and worked out. It never changes, so any thread may read it.
struct Plan {
  Target target;
  Route route;
  Options options;  // without `log` and `on_event`, which the log owns
  Security security = Security::kPlaintext;
  grpc::SslCredentialsOptions pems;
  std::shared_ptr<grpc::ChannelCredentials> credentials;
  std::string verified_name;  // the name that the server's certificate must hold

  // Makes text from gRPC fit to show: printable, and without the target's or the proxy's secrets.
  std::string Scrub(absl::string_view text) const;
};

// Reads the environment and the PEM files. Fails with InvalidArgument.
absl::StatusOr<std::shared_ptr<const Plan>> MakePlan(absl::string_view target,
                                                     const Options& options);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_PLAN_H_
