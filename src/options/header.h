#ifndef REDIAL_OPTIONS_HEADER_H_
#define REDIAL_OPTIONS_HEADER_H_

#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

namespace redial::internal {

// A header that the user passed with --header, to the `redial` command or to `python -m redial`.
// Treat `value` as a secret.
struct Header {
  std::string name;
  std::string value;
};

// Parses NAME:VALUE. An error never quotes the input, which may hold a secret.
absl::StatusOr<Header> ParseHeader(absl::string_view typed);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_HEADER_H_
