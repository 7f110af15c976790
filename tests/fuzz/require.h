#ifndef REDIAL_TESTS_FUZZ_REQUIRE_H_
#define REDIAL_TESTS_FUZZ_REQUIRE_H_

#include <algorithm>
#include <cstdlib>

#include <absl/strings/ascii.h>

inline void Require(bool holds) {
  if (!holds) std::abort();
}

inline void RequirePrintable(absl::string_view text, size_t limit) {
  Require(text.size() <= limit && std::all_of(text.begin(), text.end(), absl::ascii_isprint));
}

#endif  // REDIAL_TESTS_FUZZ_REQUIRE_H_
