#include "options/environment.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "options/backoff_changes.h"
#include "options/duration.h"
#include "options/patterns.h"
#include "options/warnings.h"
#include "route/text.h"

namespace redial::internal {
namespace {

// Reads and parses environment variables. Each getter returns nullopt for a variable that is unset,
// empty or invalid.
class Variables {
 public:
  std::optional<absl::Duration> Limit(const char* name) {
    return Get(name, kDurationExamples, ParseTypedDuration);
  }

  std::optional<absl::Duration> LimitOrOff(const char* name) {
    return Get(name, "a duration above zero, such as 30, 30s or 1.5m, or off",
               [](const std::string& text) {
                 const std::optional<absl::Duration> value =
                     ParseTypedDuration(text == "off" ? "inf" : text);
                 return value > absl::ZeroDuration() ? value : std::nullopt;
               });
  }

  std::optional<absl::Duration> Interval(const char* name, const char* other_form = "") {
    return Get(
        name, absl::StrCat("a finite duration above zero, such as 30, 30s or 1.5m", other_form),
        [](const std::string& text) {
          const std::optional<absl::Duration> value = ParseTypedDuration(text);
          return value > absl::ZeroDuration() && value < absl::InfiniteDuration() ? value
                                                                                  : std::nullopt;
        });
  }

  std::optional<double> Number(const char* name, double least, double most, const char* form) {
    return Get(name, form, [=](const std::string& text) {
      double value = 0;
      const bool good = absl::SimpleAtod(text, &value) && value >= least && value <= most;
      return good ? std::optional(value) : std::nullopt;
    });
  }

  std::optional<bool> Switch(const char* name) { return Get(name, "on or off", ParseSwitch); }

  template <typename Value>
  std::optional<Value> Word(const char* name, const char* form,
                            const std::map<std::string, Value>& words) {
    return Get(name, form, [&](const std::string& text) {
      return words.count(text) != 0 ? std::optional(words.at(text)) : std::nullopt;
    });
  }

  std::optional<int> Count(const char* name) {
    return Get(name, "a whole number, 0 or more", [](const std::string& text) {
      int value = 0;
      return absl::SimpleAtoi(text, &value) && value >= 0 ? std::optional(value) : std::nullopt;
    });
  }

  // Unlike the other getters, this keeps the value's upper case.
  std::optional<std::string> Name(const char* name) {
    return Get(name, "", [name](const std::string& /*text*/) { return AsTyped(name); });
  }

  std::optional<std::string> AsciiName(const char* name) {
    return Get(name, "printable ASCII", [name](const std::string& text) {
      const bool is_ascii = std::all_of(text.begin(), text.end(), absl::ascii_isprint);
      return is_ascii ? AsTyped(name) : std::nullopt;
    });
  }

  // Returns the variable's text together with the patterns parsed from it.
  std::optional<std::pair<std::string, Patterns>> PatternList(const char* name) {
    const std::optional<std::string> text = Name(name);
    if (!text) return std::nullopt;
    absl::StatusOr<Patterns> patterns = Patterns::Parse(name, {*text});
    if (patterns.ok()) return std::pair(*text, *std::move(patterns));
    errors.emplace_back(patterns.status().message());
    return std::nullopt;
  }

  static bool IsOff(const char* name) { return Text(name) == "off"; }

  std::vector<std::string> errors;
  // The names of the valid variables. Any other REDIAL_* variable is reported as unknown. Get()
  // adds each name as it reads the variable. REDIAL_ADDRESS is never read here, so it is listed
  // from the start: the redial command sets that variable for the program that it runs.
  std::vector<std::string> known = {"REDIAL_ADDRESS"};

 private:
  static std::optional<std::string> AsTyped(const char* name) {
    return std::string(absl::StripAsciiWhitespace(std::getenv(name)));
  }

  static std::string Text(const char* name) {
    const char* value = std::getenv(name);
    return absl::AsciiStrToLower(absl::StripAsciiWhitespace(value != nullptr ? value : ""));
  }

  static std::optional<bool> ParseSwitch(const std::string& text) {
    bool on = text == "on";
    return on || text == "off" || absl::SimpleAtob(text, &on) ? std::optional(on) : std::nullopt;
  }

  template <typename Parse>
  auto Get(const char* name, const std::string& form, Parse parse) -> decltype(parse("")) {
    known.emplace_back(name);
    const std::string text = Text(name);
    if (text.empty()) return std::nullopt;
    auto value = parse(text);
    if (!value) {
      errors.push_back(
          absl::StrCat(name, " is \"", Printable(std::getenv(name)), "\": it must be ", form));
    }
    return value;
  }
};

void ApplyBackoff(Variables& variables, Settings& settings) {
  BackoffChanges changes{
      variables.Interval("REDIAL_BACKOFF_INITIAL"), variables.Interval("REDIAL_BACKOFF_MAX"),
      variables.Number("REDIAL_BACKOFF_MULTIPLIER", 1, std::numeric_limits<double>::max(),
                       "a number, 1 or more"),
      variables.Number("REDIAL_BACKOFF_JITTER", 0, 1, "a number from 0 to 1")};
  if (changes.max && changes.max < changes.initial) {
    variables.errors.push_back(absl::StrCat("REDIAL_BACKOFF_MAX is ",
                                            absl::FormatDuration(*changes.max),
                                            ": it must be at least REDIAL_BACKOFF_INITIAL"));
    changes.max.reset();
  }
  changes.ApplyTo(settings.backoff);
}

void ApplyLog(Variables& variables, Log& log) {
  using Format = Log::Format;
  using Level = Event::Level;
  log.format =
      variables
          .Word<Format>("REDIAL_LOG", "text, json or off",
                        {{"text", Format::kText}, {"json", Format::kJson}, {"off", Format::kOff}})
          .value_or(log.format);
  const auto level = variables.Word<Level>("REDIAL_LOG_LEVEL", "debug, info, warning or error",
                                           {{"debug", Level::kDebug},
                                            {"info", Level::kInfo},
                                            {"warning", Level::kWarning},
                                            {"warn", Level::kWarning},
                                            {"error", Level::kError}});
  if (level) log.level = level;
}

}  // namespace

EnvironmentFaults ApplyEnvironment(Settings& settings, Log& log) {
  Variables variables;
  settings.timeout = variables.Limit("REDIAL_TIMEOUT").value_or(settings.timeout);
  settings.outage_timeout =
      variables.Limit("REDIAL_OUTAGE_TIMEOUT").value_or(settings.outage_timeout);
  settings.attempt_timeout =
      variables.Interval("REDIAL_ATTEMPT_TIMEOUT").value_or(settings.attempt_timeout);
  settings.dead_peer_timeout =
      variables.LimitOrOff("REDIAL_DEAD_PEER_TIMEOUT").value_or(settings.dead_peer_timeout);
  ApplyBackoff(variables, settings);
  if (Variables::IsOff("REDIAL_KEEPALIVE")) {
    variables.known.emplace_back("REDIAL_KEEPALIVE");
    settings.keepalive.reset();
  } else if (const auto interval = variables.Interval("REDIAL_KEEPALIVE", ", or off")) {
    settings.keepalive = settings.keepalive.value_or(Keepalive{});
    settings.keepalive->interval = *interval;
  }
  settings.max_attempts = variables.Count("REDIAL_MAX_ATTEMPTS").value_or(settings.max_attempts);
  for (const auto& [name, field] :
       {std::pair("REDIAL_FALLBACK", &settings.fallback),
        std::pair("REDIAL_CALLS_WAIT", &settings.calls_wait),
        std::pair("REDIAL_RECONNECT", &settings.reconnect),
        std::pair("REDIAL_USE_PROXY", &settings.use_proxy),
        std::pair("REDIAL_STOP_ON_TLS_ERROR", &settings.stop_on_tls_error)})
    *field = variables.Switch(name).value_or(*field);
  if (auto service = variables.AsciiName("REDIAL_HEALTH_SERVICE"))
    settings.health_service = std::move(service);
  if (const std::optional<bool> follow = variables.Switch("REDIAL_FOLLOW_HEALTH")) {
    settings.follow_health = *follow;
    if (*follow && !settings.health_service) settings.health_service = "";
  }
  if (const auto list = variables.PatternList("REDIAL_WAIT_FOR"))
    settings.wait_for = {"*", list->first};
  // These two are read here only so that a bad value is reported.
  variables.PatternList("REDIAL_TARGETS");
  variables.Switch("REDIAL_HAND_OFF");
  // A bad value in most variables is ignored with a warning. But ignoring a bad proxy or source
  // address would send traffic over a network path that the user did not choose. So pass these two
  // on as they are, and let MakePlan() fail on a bad value.
  settings.proxy = variables.Name("REDIAL_PROXY").value_or(settings.proxy);
  settings.source_address =
      variables.Name("REDIAL_SOURCE_ADDRESS").value_or(settings.source_address);
  ApplyLog(variables, log);
  return {variables.errors, FindUnknownVariables(variables.known)};
}

TakeOverVariables ReadTakeOverVariables() {
  Variables variables;
  TakeOverVariables read;
  const auto list = variables.PatternList("REDIAL_WAIT_FOR");
  if (list) read.wait_for = {list->first};
  // `asks_for_waiting` makes every call wait by default. Leave it false if REDIAL_WAIT_FOR lists
  // the calls that wait, because only those should. Also leave it false if REDIAL_WAIT_FOR could
  // not be parsed, because it may well have been meant as such a list.
  if (!variables.errors.empty() || (list && list->second.has_positive())) return read;
  read.asks_for_waiting = variables.Switch("REDIAL_CALLS_WAIT") == true ||
                          variables.Switch("REDIAL_FOLLOW_HEALTH") == true ||
                          variables.Limit("REDIAL_TIMEOUT") ||
                          variables.Limit("REDIAL_OUTAGE_TIMEOUT");
  return read;
}

bool HandOffIsTurnedOff() { return Variables().Switch("REDIAL_HAND_OFF") == false; }

std::string EnvironmentKey() {
  std::string key;
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const absl::string_view name(*entry, std::strcspn(*entry, "="));
    if (absl::StartsWith(name, "REDIAL_") || absl::StartsWith(name, "GRPC_") ||
        absl::EndsWithIgnoreCase(name, "_proxy"))
      absl::StrAppend(&key, std::strlen(*entry), ":", *entry);
  }
  return key;
}

bool IsAmongTargets(const std::string& target) {
  auto list = Variables().PatternList("REDIAL_TARGETS");
  if (!list) return true;
  Patterns& patterns = list->second;
  // A target that cannot be parsed can still match as it was typed.
  patterns.SetTarget(target, ParseTarget(target, Syntax::kGrpc).value_or(Target{}));
  return patterns.Includes(/*method=*/"").value_or(!patterns.has_positive());
}

std::vector<std::string> EnvironmentFaults::AsWarnings() const {
  std::vector<std::string> warnings;
  for (const std::vector<std::string>* kind : {&bad, &unknown}) {
    for (const std::string& fault : *kind) warnings.push_back("ignored: " + fault);
  }
  return warnings;
}

}  // namespace redial::internal
