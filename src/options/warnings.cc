#include "options/warnings.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <numeric>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "options/environment.h"
#include "route/text.h"

namespace redial::internal {
namespace {

using absl::string_view;

// A longer name cannot be a misspelling of a known one.
constexpr size_t kLongestName = 80;
// The largest edit distance that counts as a misspelling. gRPC's own argument names differ from one
// another by more than this.
constexpr size_t kMostSlips = 2;

// The channel arguments that people commonly type. A name that is close to none of them gets no
// warning, since it may be an argument that is new to gRPC.
constexpr std::array kCommonArguments = {"grpc.max_receive_message_length",
                                         "grpc.max_send_message_length",
                                         "grpc.max_metadata_size",
                                         "grpc.absolute_max_metadata_size",
                                         "grpc.keepalive_time_ms",
                                         "grpc.keepalive_timeout_ms",
                                         "grpc.keepalive_permit_without_calls",
                                         "grpc.http2.max_pings_without_data",
                                         "grpc.http2.ping_timeout_ms",
                                         "grpc.http2.min_time_between_pings_ms",
                                         "grpc.http2.min_ping_interval_without_data_ms",
                                         "grpc.http2.max_ping_strikes",
                                         "grpc.http2.max_frame_size",
                                         "grpc.http2.write_buffer_size",
                                         "grpc.http2.lookahead_bytes",
                                         "grpc.http2.bdp_probe",
                                         "grpc.initial_reconnect_backoff_ms",
                                         "grpc.min_reconnect_backoff_ms",
                                         "grpc.max_reconnect_backoff_ms",
                                         "grpc.client_idle_timeout_ms",
                                         "grpc.max_connection_idle_ms",
                                         "grpc.max_connection_age_ms",
                                         "grpc.max_connection_age_grace_ms",
                                         "grpc.max_concurrent_streams",
                                         "grpc.enable_retries",
                                         "grpc.per_rpc_retry_buffer_size",
                                         "grpc.service_config",
                                         "grpc.lb_policy_name",
                                         "grpc.enable_http_proxy",
                                         "grpc.http_proxy",
                                         "grpc.default_authority",
                                         "grpc.ssl_target_name_override",
                                         "grpc.primary_user_agent",
                                         "grpc.secondary_user_agent",
                                         "grpc.default_compression_algorithm",
                                         "grpc.default_compression_level",
                                         "grpc.use_local_subchannel_pool",
                                         "grpc.dns_min_time_between_resolutions_ms",
                                         "grpc.so_reuseport"};

// Prefixes of variables that redial's own scripts and tests use, and that get no warning.
constexpr std::array kOwnPrefixes = {"REDIAL_BUILD_", "REDIAL_TEST_", "REDIAL_PYTHON",
                                     "REDIAL_SEED",   "REDIAL_SOAK_", "REDIAL_CONDA_",
                                     "REDIAL_WHEEL_"};

// How many characters have to be added, removed or changed.
size_t EditDistance(string_view from, string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i)
      diagonal = std::exchange(
          row[i], std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == to[i - 1] ? 0 : 1)}));
  }
  return row.back();
}

// Reduces a channel argument's name to a canonical form for comparison. Drops the words that people
// often omit, such as "http2" and "ms". Replaces abbreviations, and terms that gRPC uses in other
// programming languages, with one standard word. For example, "grpc.max_recv_msg_size" and
// "grpc.max_receive_message_length" both become "maxreceivemessagelength".
std::string Gist(string_view name) {
  static const auto* const kSame = new std::map<std::string, std::string>{
      {"grpc", ""},        {"arg", ""},         {"http2", ""},        {"ms", ""},
      {"s", ""},           {"sec", ""},         {"seconds", ""},      {"millis", ""},
      {"msg", "message"},  {"recv", "receive"}, {"len", "length"},    {"size", "length"},
      {"bytes", "length"}, {"stream", "calls"}, {"streams", "calls"}, {"retry", "retries"}};
  std::string gist;
  for (const string_view word : absl::StrSplit(name, absl::ByAnyChar("._- "))) {
    const std::string lower = absl::AsciiStrToLower(word);
    gist += kSame->count(lower) != 0 ? kSame->at(lower) : lower;
  }
  // gRPC's C macro GRPC_ARG_MAX_MESSAGE_LENGTH stands for the limit on received messages.
  return gist == "maxmessagelength" ? "maxreceivemessagelength" : gist;
}

// Returns the common argument of which `name` is probably a misspelling, or null.
const char* FindMeant(string_view name) {
  if (!absl::StartsWithIgnoreCase(absl::StripLeadingAsciiWhitespace(name), "grpc") ||
      name.size() > kLongestName ||
      std::count(kCommonArguments.begin(), kCommonArguments.end(), name) > 0)
    return nullptr;
  const std::string gist = Gist(name);
  // A name with a digit is probably a later version of an argument, and not a misspelling.
  if (std::any_of(gist.begin(), gist.end(), absl::ascii_isdigit)) return nullptr;
  const char* meant = nullptr;
  size_t least = kMostSlips + 1;
  for (const char* real : kCommonArguments) {
    const size_t distance =
        std::min(EditDistance(name, real), kMostSlips * EditDistance(gist, Gist(real)));
    if (distance < least) std::tie(meant, least) = std::pair(real, distance);
  }
  return meant;
}

}  // namespace

std::vector<std::string> FindUselessArguments(const Plan& plan) {
  const Arguments& arguments = plan.driver.arguments;
  std::vector<std::string> warnings;
  for (const auto& [name, value] : arguments) {
    if (const char* meant = FindMeant(name))
      warnings.push_back(absl::StrCat("gRPC ignores the channel argument \"", Printable(name),
                                      "\". Did you mean ", meant, "?"));
  }
  if (FindArgument<int>(arguments, "grpc.keepalive_time_ms").value_or(INT_MAX) != INT_MAX &&
      !plan.settings.keepalive && arguments.count("grpc.http2.max_pings_without_data") == 0) {
    warnings.emplace_back(
        "grpc.keepalive_time_ms is set, but while a call sends nothing gRPC stops after two pings, "
        "or slows to one a minute. Set grpc.http2.max_pings_without_data to 0 as well.");
  }
  return warnings;
}

std::vector<std::string> FindLostAbilities(const Plan& plan) {
  const DriverFacts& driver = plan.driver;
  std::vector<std::string> warnings;
  if (SystemForbidsHandOff(plan) && !HandOffIsTurnedOff()) {
    warnings.push_back(absl::StrCat(
        "redial cannot give gRPC its sockets on this system",
        driver.hand_off == HandOffSupport::kIpv4Only ? " where IPv6 may be needed" : "",
        ", so gRPC dials for itself. Calls still wait, but gRPC's own retries run beneath the "
        "backoff, and it may dial a name's old address.",
        driver.calls_mutator ? "" : " A dead peer is not noticed."));
  }
  if (driver.lacks_tcp_info && driver.calls_mutator && plan.target.kind != Target::Kind::kUnix) {
    warnings.emplace_back(
        "redial cannot read the state of TCP connections here (TCP_INFO). So fewer calls are known "
        "to be unsent, and a server that reads nothing of an upload for the dead-peer timeout is "
        "taken for dead.");
  }
  return warnings;
}

std::vector<std::string> FindUnknownVariables(const std::vector<std::string>& known) {
  std::vector<std::string> warnings;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    if (std::strncmp(*entry, "REDIAL_", sizeof("REDIAL_") - 1) != 0) continue;
    const std::string name =
        Printable(string_view(*entry, std::strcspn(*entry, "=")), kLongestName);
    if (std::count(known.begin(), known.end(), name) > 0 ||
        std::any_of(kOwnPrefixes.begin(), kOwnPrefixes.end(),
                    [&](const char* prefix) { return absl::StartsWith(name, prefix); }))
      continue;
    const std::string upper = absl::AsciiStrToUpper(name);
    const auto nearest =
        std::min_element(known.begin(), known.end(), [&](const auto& a, const auto& b) {
          return EditDistance(upper, a) < EditDistance(upper, b);
        });
    warnings.push_back(
        absl::StrCat(name, " is not a variable that redial knows. The nearest is ", *nearest, "."));
  }
  return warnings;
}

std::vector<std::string> FindWarnings(const Plan& plan) {
  std::vector<std::string> warnings = FindLostAbilities(plan);
  for (std::string& warning : FindUselessArguments(plan)) warnings.push_back(std::move(warning));
  return warnings;
}

}  // namespace redial::internal
