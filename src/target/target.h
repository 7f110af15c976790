#ifndef REDIAL_TARGET_TARGET_H_
#define REDIAL_TARGET_TARGET_H_

#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include "target/address.h"

namespace redial::internal {

// A target as the user meant it.
struct Target {
  enum class Kind {
    kHost,   // one name or IP address, and a port
    kList,   // ipv4: or ipv6:
    kUnix,   // unix: or unix-abstract:
    kOther,  // only gRPC understands it
  };

  Kind kind = Kind::kHost;
  std::string text;  // the clean spelling: printable, with no secret
  std::string host;  // lower case, without brackets; for a list, the first
  int port = 0;
  std::vector<Address> addresses;  // empty for a name
  bool tls = false;                // the scheme asks for it
  std::string uri;                 // for kOther: what to give to gRPC
  std::vector<std::string> secrets;
};

// Fails with InvalidArgument, giving the corrected spelling where there is one.
absl::StatusOr<Target> ParseTarget(absl::string_view text);

}  // namespace redial::internal

#endif  // REDIAL_TARGET_TARGET_H_
