#ifndef REDIAL_TLS_SERVER_NAME_H_
#define REDIAL_TLS_SERVER_NAME_H_

#include <algorithm>
#include <string>

#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include "diagnosis/observation.h"

namespace redial::internal {

// Whether a certificate's name `pattern` matches the host `name`. A wildcard must be the whole
// first label, matches exactly one label, and must be followed by at least two more, as in
// "*.example.com".
inline bool MatchesHostName(absl::string_view pattern, absl::string_view name) {
  absl::ConsumeSuffix(&pattern, ".");
  absl::ConsumeSuffix(&name, ".");
  if (!absl::ConsumePrefix(&pattern, "*."))
    return !pattern.empty() && absl::EqualsIgnoreCase(pattern, name);
  const size_t dot = name.find('.');
  return dot != absl::string_view::npos && absl::StrContains(pattern, '.') &&
         absl::EqualsIgnoreCase(pattern, name.substr(dot + 1));
}

// Whether `certificate` is valid for `name`. As in gRPC, the common name is used only if `name` is
// not an IP address and the certificate has no subjectAltName.
inline bool MatchesServerName(const Certificate& certificate, const std::string& name) {
  const std::vector<std::string>& names = certificate.alt_names;
  if (Address::FromIp(name, 0)) return std::count(names.begin(), names.end(), name) > 0;
  if (!certificate.has_alt_names) return MatchesHostName(certificate.common_name, name);
  return std::any_of(names.begin(), names.end(),
                     [&](const std::string& one) { return MatchesHostName(one, name); });
}

}  // namespace redial::internal

#endif  // REDIAL_TLS_SERVER_NAME_H_
