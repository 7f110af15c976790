#include "options/header.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>

#include "diagnosis/stock_text.h"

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

std::string HideValues(const std::vector<Header>& headers, absl::StatusCode code,
                       const std::string& message) {
  // A short value could be part of gRPC's own words by chance.
  if (ReadHttpStatus(code, message) != 0 || ReadReset(code, message)) return message;
  std::vector<std::pair<std::string, std::string>> hidden;
  for (const Header& header : headers) {
    hidden.emplace_back(header.value, "***");
    hidden.emplace_back(header.value.substr(header.value.rfind(' ') + 1), "***");
  }
  return absl::StrReplaceAll(message, hidden);
}

}  // namespace redial::internal
