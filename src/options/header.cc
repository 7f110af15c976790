#include "options/header.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

namespace redial::internal {

absl::StatusOr<Header> ParseHeader(absl::string_view typed) {
  const size_t colon = std::min(typed.find(':'), typed.size());
  Header header{
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(typed.substr(0, colon))),
      std::string(absl::StripAsciiWhitespace(typed.substr(std::min(colon + 1, typed.size()))))};
  if (header.name.empty() || header.value.empty())
    return absl::InvalidArgumentError("--header takes NAME:VALUE, in quotes if it holds a space");
  if (header.name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string::npos)
    return absl::InvalidArgumentError("the name in --header may hold only letters, digits and -_.");
  if (absl::StartsWith(header.name, "grpc-") || header.name == "te" ||
      header.name == "content-type" || header.name == "host")
    return absl::InvalidArgumentError("--header cannot set " + header.name +
                                      ", which gRPC sets itself");
  if (!std::all_of(header.value.begin(), header.value.end(), absl::ascii_isprint))
    return absl::InvalidArgumentError("the value in --header must be printable ASCII");
  return header;
}

}  // namespace redial::internal
