#ifndef REDIAL_ROUTE_TEXT_H_
#define REDIAL_ROUTE_TEXT_H_

#include <cstddef>
#include <string>

#include <absl/strings/string_view.h>

namespace redial::internal {

// Makes text from a user or a peer safe for a log or a terminal: printable ASCII, cut to `limit`.
std::string Printable(absl::string_view text, size_t limit = 300);

// Decodes %XX escapes as gRPC does in a URI: a malformed escape stays as it is.
std::string PercentDecode(absl::string_view text);
// Escapes all but letters, digits and "-._~/".
std::string PercentEncode(absl::string_view text);

}  // namespace redial::internal

#endif  // REDIAL_ROUTE_TEXT_H_
