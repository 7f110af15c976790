#include "support/network.h"

#include <cstdlib>
#include <filesystem>
#include <iostream>

#include <absl/strings/str_cat.h>

#include "support/process.h"
#include "support/testing.h"

namespace redial::test {

bool CanMakeNetwork() {
  std::string output;
  const bool can =
      Process({"sh", "-c", "\"$0\" nft add table inet t 2>&1", OWN_NETWORK}).Finish(&output) == 0;
  EXPECT_TRUE(can || std::getenv("REDIAL_TEST_NO_SKIPS") == nullptr) << output;
  return can;
}

void RerunInOwnNetwork() {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  std::string output;
  // What malloc caches for each thread would count as memory in use.
  const int code =
      Process({"sh", "-c", R"(GLIBC_TUNABLES=glibc.malloc.tcache_count=0 "$0" "$@" 2>&1)",
               OWN_NETWORK, std::filesystem::read_symlink("/proc/self/exe"),
               absl::StrCat("--gtest_filter=", test.test_suite_name(), ".", test.name())})
          .Finish(&output);
  EXPECT_EQ(code, 0) << output;
  EXPECT_THAT(output, testing::HasSubstr("1 test from"));
  if (code == 0) std::cout << output;
}

void Firewall(const std::string& rule) {
  ASSERT_TRUE(InOwnNetwork());
  Shell(absl::StrCat("nft 'add table inet t; add chain inet t i { type filter hook input priority ",
                     "0; }; flush chain inet t i", rule.empty() ? "" : "; add rule inet t i ", rule,
                     "'"));
}

}  // namespace redial::test
