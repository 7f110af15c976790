#ifndef REDIAL_OPTIONS_HEADER_H_
#define REDIAL_OPTIONS_HEADER_H_

#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

// A header from the --header flag of the redial command, in its C++ or Python form. Its value is a
// secret.
namespace redial::internal {

struct Header {
  std::string name;
  std::string value;
};

// Parses NAME:VALUE. An error never quotes the input, which may hold a secret.
absl::StatusOr<Header> ParseHeader(absl::string_view typed);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_HEADER_H_
