#include "options/warnings.h"

#include <filesystem>

#include <absl/strings/str_split.h>

#include "options/environment.h"
#include "support/testing.h"

namespace redial::test {
namespace {

std::vector<std::string> WarningsFor(internal::Arguments arguments,
                                     const internal::Settings& settings = {}) {
  internal::Plan plan;
  plan.driver.arguments = std::move(arguments);
  plan.settings = settings;
  return FindUselessArguments(plan);
}

TEST(Warnings, NameTheArgumentThatWasMeant) {
  for (const auto& [typed, meant] :
       {std::pair("grpc.max_send_msg_length", "grpc.max_send_message_length"),
        std::pair("grpc.max_recieve_message_length", "grpc.max_receive_message_length"),
        std::pair("grpc.max_message_length", "grpc.max_receive_message_length"),
        std::pair("GRPC_ARG_KEEPALIVE_TIMEOUT_MS", "grpc.keepalive_timeout_ms"),
        std::pair("grpc.keepalive_time", "grpc.keepalive_time_ms"),
        std::pair("grpc.max_pings_without_data", "grpc.http2.max_pings_without_data")}) {
    EXPECT_THAT(WarningsFor({{typed, 1}}),
                ElementsAre(AllOf(HasSubstr(typed), HasSubstr(meant + std::string("?")))));
  }
}

TEST(Warnings, SpareEveryRealArgumentAndThoseThatMayBeNew) {
  std::set<std::string> names = {"grpc.http3.max_frame_size", "grpc.max_send_message_length_v2",
                                 "grpc.quic", "my.keepalive_time_ms"};
  for (const std::string& folder : std::vector<std::string>(absl::StrSplit(GRPC_HEADERS, ':'))) {
    std::error_code error;
    for (const auto& file :
         std::filesystem::recursive_directory_iterator(folder + "/grpc", error)) {
      const std::string text = file.is_regular_file() ? ReadFile(file.path()) : "";
      for (size_t at = 0; (at = text.find("\"grpc.", at)) != std::string::npos;) {
        const size_t end = text.find('"', ++at);
        names.insert(text.substr(at, end - at));
      }
    }
  }
  EXPECT_GT(names.size(), 80U);
  for (const std::string& name : names) EXPECT_THAT(WarningsFor({{name, "a"}}), IsEmpty());
}

TEST(Warnings, TellOfKeepaliveThatStopsAfterTwoPings) {
  const std::pair<std::string, int> pings("grpc.keepalive_time_ms", 10000);
  EXPECT_THAT(WarningsFor({pings}), ElementsAre(HasSubstr("max_pings_without_data to 0")));
  EXPECT_THAT(WarningsFor({pings, {"grpc.http2.max_pings_without_data", 0}}), IsEmpty());
  internal::Settings settings;
  settings.keepalive.emplace();
  EXPECT_THAT(WarningsFor({pings}, settings), IsEmpty());
}

TEST(Warnings, GiveTheNearestVariableAndNoValue) {
  const std::array<Variable, 4> set = {{{"REDIAL_FOLOW_HEALTH", "hunter2"},
                                        {"REDIAL_KEEPALIVE", "off"},
                                        {"REDIAL_TARGETS", "*"},
                                        {"REDIAL_ADDRESS", "a:1"}}};
  internal::Settings settings;
  Log log;
  EXPECT_THAT(ApplyEnvironment(settings, log).unknown,
              ElementsAre(AllOf(HasSubstr("REDIAL_FOLOW_HEALTH"), HasSubstr("REDIAL_FOLLOW_HEALTH"),
                                Not(HasSubstr("hunter2")))));
}

}  // namespace
}  // namespace redial::test
