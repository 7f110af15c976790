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
    kList,   // a list of addresses, with the scheme ipv4: or ipv6:
    kUnix,   // a unix socket, with the scheme unix: or unix-abstract:
    kOther,  // a target that redial leaves gRPC to interpret
  };

  Kind kind = Kind::kHost;
  // The target as it is shown to the user: normalized, printable, and with any secrets hidden.
  std::string text;
  // The host, in lower case and without brackets. For kList, the host of the first address.
  std::string host;
  int port = 0;
  bool port_typed = true;
  // The target's numeric or unix addresses. Empty if the host is a name that must be resolved.
  std::vector<Address> addresses;
  bool tls = false;  // the target's scheme asks for TLS
  // The target string to pass to gRPC, if `kind` is kOther.
  std::string uri;
  // The DNS server, if the target has the form dns://server/name.
  std::string name_server;
  std::vector<std::string> secrets;
};

constexpr size_t kLongestTarget = size_t{64} << 10;
constexpr size_t kMostAddresses = 1000;

// How lenient the parser is. Each value accepts everything that the earlier ones do.
enum class Syntax {
  kStrict,
  // Also accepts a target without a port, and gives it port 443.
  kTls,
  // Accepts any target that gRPC can dial, even one that is probably a typing mistake.
  kGrpc,
};

// Parses `text` as a target. If it is malformed, returns an InvalidArgument error, which suggests a
// corrected spelling if one can be guessed.
absl::StatusOr<Target> ParseTarget(absl::string_view text, Syntax syntax = Syntax::kStrict);

// Whether `text` is what a program prints for a value that is not set, such as Python's "None".
bool IsTextOfUnsetValue(absl::string_view text);

}  // namespace redial::internal

#endif  // REDIAL_ROUTE_TARGET_H_
