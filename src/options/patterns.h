#ifndef REDIAL_OPTIONS_PATTERNS_H_
#define REDIAL_OPTIONS_PATTERNS_H_

#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include "route/target.h"

namespace redial::internal {

// A list of glob patterns that chooses targets or calls, as in `wait_for` and REDIAL_TARGETS. A
// pattern that begins with "!" excludes what it matches, and the last one that matches decides.
class Patterns {
 public:
  static constexpr size_t kMost = 1000;
  static constexpr size_t kLongest = 1000;

  // Commas or spaces separate the patterns within each entry. Fails with InvalidArgument, naming
  // `setting` and the bad pattern.
  static absl::StatusOr<Patterns> Parse(absl::string_view setting,
                                        const std::vector<std::string>& entries);

  // Sets the target that later calls of Includes() are about. `typed` is the target as the user
  // gave it.
  void SetTarget(absl::string_view typed, const Target& target);

  // Returns true if the list includes the calls to `method` ("/service/method"), false if it
  // excludes them, and nullopt if no pattern matches. The calls are those to the target given to
  // SetTarget(). With an empty `method`, the question is about the target alone.
  std::optional<bool> Includes(absl::string_view method) const;
  // Whether the list has at least one pattern that does not begin with "!".
  bool has_positive() const;

 private:
  struct Pattern {
    std::string glob;  // the pattern, in the syntax of fnmatch()
    bool includes = true;
    // True if the pattern matches the target itself, and therefore every call to it.
    bool matches_target = false;
  };

  std::vector<Pattern> patterns_;
  // The target's "host:port", in lower case. A target that lists several addresses, such as
  // "ipv4:10.0.0.1:80,10.0.0.2:80", has one entry for each address.
  std::vector<std::string> authorities_;
};

}  // namespace redial::internal

#endif  // REDIAL_OPTIONS_PATTERNS_H_
