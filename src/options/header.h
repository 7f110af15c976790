#ifndef REDIAL_OPTIONS_HEADER_H_
#define REDIAL_OPTIONS_HEADER_H_

#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

// The command's --header, in either language. Its value is a secret.
namespace redial::internal {

struct Header {
  std::string name;
  std::string value;
};

// From NAME:VALUE. The error quotes none of it.
absl::StatusOr<Header> ParseHeader(absl::string_view typed);

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_HEADER_H_
