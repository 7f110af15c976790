#include "options/patterns.h"

#include <fnmatch.h>

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include "route/text.h"

namespace redial::internal {
namespace {

using absl::string_view;

// Converts `pattern` for fnmatch(). Brackets that contain a colon enclose an IPv6 address, and are
// escaped. Other brackets are a set of characters, as in "ps-[0-3]".
absl::StatusOr<std::string> ToGlob(string_view pattern) {
  if (pattern.empty() || pattern[0] == '!')
    return absl::InvalidArgumentError("one \"!\" must be followed by what it excludes");
  if (pattern.size() > Patterns::kLongest)
    return absl::InvalidArgumentError(absl::StrCat("the limit is ", Patterns::kLongest, " bytes"));
  if (std::any_of(pattern.begin(), pattern.end(), absl::ascii_iscntrl))
    return absl::InvalidArgumentError("it must not hold a control character");
  if (pattern[0] == '/') {
    return absl::InvalidArgumentError(
        absl::StrCat("a method must follow a target, as in \"*", Printable(pattern), "\""));
  }
  std::string glob;
  for (size_t at = 0; at < pattern.size(); ++at) {
    if (pattern[at] == '[') {
      const size_t end = pattern.find(']', at);
      if (end == string_view::npos) return absl::InvalidArgumentError("its \"[\" is not closed");
      if (absl::StrContains(pattern.substr(at, end - at), ':')) glob += '\\';
    }
    glob += pattern[at];
  }
  return glob;
}

bool Matches(const std::string& glob, const std::string& text, int flags = 0) {
  return fnmatch(glob.c_str(), text.c_str(), flags) == 0;
}

// Whether `glob` matches `call`, which is "host:port/service/method" with the host in lower case.
// Host names are case-insensitive but method names are not, so the glob is tried with the part
// before its first slash in lower case. That part is not always just a host: in "*SayHello", the
// wildcard covers the slashes. So the glob is also tried unchanged.
bool MatchesCall(const std::string& glob, const std::string& call) {
  if (Matches(glob, call)) return true;
  const size_t host_size = std::min(glob.find('/'), glob.size());
  return Matches(absl::AsciiStrToLower(glob.substr(0, host_size)) + glob.substr(host_size), call);
}

}  // namespace

absl::StatusOr<Patterns> Patterns::Parse(string_view setting,
                                         const std::vector<std::string>& entries) {
  Patterns list;
  for (const std::string& entry : entries) {
    for (const string_view typed :
         absl::StrSplit(entry, absl::ByAnyChar(", \t\r\n"), absl::SkipEmpty())) {
      if (list.patterns_.size() == kMost)
        return absl::InvalidArgumentError(absl::StrCat(setting, " has over ", kMost, " patterns"));
      string_view rest = typed;
      const bool excludes = absl::ConsumePrefix(&rest, "!");
      absl::StatusOr<std::string> glob = ToGlob(rest);
      if (!glob.ok()) {
        return absl::InvalidArgumentError(absl::StrCat(setting, " has the bad pattern \"",
                                                       Printable(typed, 100),
                                                       "\": ", glob.status().message()));
      }
      list.patterns_.push_back({*std::move(glob), !excludes});
    }
  }
  return list;
}

void Patterns::SetTarget(string_view typed, const Target& target) {
  if (patterns_.empty()) return;
  const std::string stripped(absl::StripAsciiWhitespace(typed));
  std::vector<std::string> spellings = {stripped, target.text};
  const auto add_host = [&](const std::string& host, int port) {
    const std::string authority = JoinHostPort(host, port);
    authorities_.push_back(authority);
    // A pattern may give an IPv6 host with or without brackets, so add both forms. For "[::1]:80",
    // the three spellings are "[::1]:80", "::1" and "[::1]".
    spellings.insert(spellings.end(), {authority, host, authority.substr(0, authority.rfind(':'))});
  };
  if (target.kind == Target::Kind::kList) {
    for (const Address& address : target.addresses) add_host(address.Host(), address.port());
  } else if (!target.host.empty()) {
    add_host(target.host, target.port);
  } else {
    authorities_.push_back(target.text);
  }
  const int flags = target.kind == Target::Kind::kUnix ? 0 : FNM_CASEFOLD;
  for (Pattern& pattern : patterns_) {
    pattern.matches_target =
        std::any_of(spellings.begin(), spellings.end(),
                    [&](const std::string& text) { return Matches(pattern.glob, text, flags); });
  }
}

std::optional<bool> Patterns::Includes(string_view method) const {
  for (auto pattern = patterns_.rbegin(); pattern != patterns_.rend(); ++pattern) {
    if (pattern->matches_target) return pattern->includes;
    if (method.empty()) continue;
    for (const std::string& authority : authorities_) {
      if (MatchesCall(pattern->glob, absl::StrCat(authority, method))) return pattern->includes;
    }
  }
  return std::nullopt;
}

bool Patterns::has_positive() const {
  return std::any_of(patterns_.begin(), patterns_.end(),
                     [](const Pattern& pattern) { return pattern.includes; });
}

}  // namespace redial::internal
