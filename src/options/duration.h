#ifndef REDIAL_OPTIONS_DURATION_H_
#define REDIAL_OPTIONS_DURATION_H_

#include <optional>
#include <string>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

namespace redial::internal {

constexpr const char* kDurationExamples = "a duration such as 30, 30s, 1.5m or inf";

// Parses a duration from a flag or an environment variable. A bare number is seconds. Returns
// nullopt if the text is invalid or negative.
inline std::optional<absl::Duration> ParseTypedDuration(absl::string_view typed) {
  std::string text = absl::AsciiStrToLower(absl::StripAsciiWhitespace(typed));
  text = absl::StrReplaceAll(text, {{" s", "s"}, {" m", "m"}, {" h", "h"}});
  if (text.find_first_not_of("0123456789.") == std::string::npos) text += "s";
  absl::Duration duration;
  if (!absl::ParseDuration(text, &duration) || duration < absl::ZeroDuration()) return std::nullopt;
  return duration;
}

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_DURATION_H_
