#ifndef REDIAL_TLS_PEM_H_
#define REDIAL_TLS_PEM_H_

#include <cstddef>
#include <string>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "redial/tls.h"

namespace redial::internal {

constexpr size_t kLargestPem = size_t{16} << 20;
constexpr size_t kMostCertificates = 2000;

// PEM text, with whitespace and encoding normalized. A part that was not given is empty.
struct Pems {
  std::string roots;
  std::string chain;
  std::string key;

  bool operator==(const Pems& other) const {
    return roots == other.roots && chain == other.chain && key == other.key;
  }
};

// Reads and normalizes the files or the text in `tls`. If a file is a pipe, waits up to `limit` for
// its text.
absl::StatusOr<Pems> ReadPems(const Tls& tls, absl::Duration limit);

// Checks that gRPC could use `pems`. gRPC itself would report bad certificates or a bad key only as
// a failure to connect.
absl::Status CheckPems(const Tls& tls, const Pems& pems);

// Fails if any file ends in the middle of a PEM block, as it may while it is being written.
absl::Status CheckWhole(const Tls& tls, const Pems& pems);

}  // namespace redial::internal

#endif  // REDIAL_TLS_PEM_H_
