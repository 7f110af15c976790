#include "options/destination.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_replace.h>

#include "route/text.h"

namespace redial::internal {

std::string Destination::Scrub(absl::string_view text) const {
  constexpr size_t kLongestQuote = 400;
  std::vector<std::string> secrets = target.secrets;
  if (route.proxy) {
    const std::string& user_info = route.proxy->user_info;
    secrets.push_back(absl::Base64Escape(user_info));
    secrets.push_back(user_info.substr(user_info.find(':') + 1));
  }
  std::vector<std::pair<std::string, std::string>> replacements;
  for (const std::string& secret : secrets) {
    replacements.emplace_back(secret, "***");
    replacements.emplace_back(PercentEncode(secret), "***");
  }
  return Printable(absl::StrReplaceAll(text, replacements), kLongestQuote);
}

}  // namespace redial::internal
