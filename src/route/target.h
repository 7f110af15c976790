#ifndef REDIAL_ROUTE_TARGET_H_
#define REDIAL_ROUTE_TARGET_H_

#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include "route/address.h"

namespace redial::internal {

// A parsed target.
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
  bool port_typed = true;
  std::vector<Address> addresses;  // empty for a name
  bool tls = false;                // the target's scheme asks for TLS
  std::string uri;                 // for kOther: what to give to gRPC
  std::string name_server;         // the "server" of dns://server/name
  std::vector<std::string> secrets;
};

constexpr size_t kLongestTarget = size_t{64} << 10;
constexpr size_t kMostAddresses = 1000;

// How lenient the parser is. Each value accepts everything that the earlier ones do.
enum class Syntax {
  kStrict,
  kTls,   // no port means 443
  kGrpc,  // whatever gRPC can dial, however likely it is to be a typing mistake
};

// Fails with InvalidArgument, giving the corrected spelling where there is one.
absl::StatusOr<Target> ParseTarget(absl::string_view text, Syntax syntax = Syntax::kStrict);

// Whether `text` is what a program prints for a value that is not set, such as Python's "None".
bool IsTextOfUnsetValue(absl::string_view text);

}  // namespace redial::internal

#endif  // REDIAL_ROUTE_TARGET_H_
