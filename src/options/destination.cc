#include "options/destination.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "route/text.h"

namespace redial::internal {
namespace {

bool LooksLikeToken(absl::string_view word) {
  constexpr size_t kShortestToken = 6;
  constexpr size_t kLongestWord = 24;
  return word.size() > kLongestWord ||
         (word.size() >= kShortestToken &&
          std::any_of(word.begin(), word.end(), absl::ascii_isdigit) &&
          std::any_of(word.begin(), word.end(), absl::ascii_isalpha));
}

// Always hides the word after "Bearer". With `by_shape`, also each word that looks like a token.
std::string HideTokens(absl::string_view text, bool by_shape) {
  std::vector<absl::string_view> words = absl::StrSplit(text, ' ');
  bool follows_scheme = false;
  for (absl::string_view& word : words) {
    const bool is_token = follows_scheme || (by_shape && LooksLikeToken(word));
    follows_scheme = absl::EndsWithIgnoreCase(word, "bearer");
    if (is_token) word = "***";
  }
  return absl::StrJoin(words, " ");
}

}  // namespace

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

std::string Destination::QuoteStatus(absl::StatusCode code, absl::string_view message) const {
  std::string name = absl::StatusCodeToString(code);
  // An authentication error is the status most likely to quote the token, and a token can have any
  // shape. So if a token may have been sent, return only the name of the code.
  const bool is_refusal =
      code == absl::StatusCode::kUnauthenticated || code == absl::StatusCode::kPermissionDenied;
  if (may_send_token && is_refusal) return name;
  const std::string text = Scrub(HideTokens(message, /*by_shape=*/may_send_token));
  return code == absl::StatusCode::kUnknown ? text : absl::StrCat(name, ": ", text);
}

}  // namespace redial::internal
