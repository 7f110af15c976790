#include "log/format.h"

#include <array>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "diagnosis/json.h"
#include "route/text.h"

namespace redial {

std::string_view Name(Event::Type type) {
  constexpr std::array kNames = {
      "attempt_failed", "fallback_used",        "ready",      "lost", "recovered",
      "gave_up",        "certificates_ignored", "call_failed"};
  const auto index = static_cast<size_t>(type);
  return index < kNames.size() ? kNames[index] : "unknown";
}

std::string_view Name(Event::Level level) {
  constexpr std::array kNames = {"debug", "info", "warning", "error"};
  const auto index = static_cast<size_t>(level);
  return index < kNames.size() ? kNames[index] : "unknown";
}

namespace internal {
namespace {

constexpr size_t kLongestLabel = 200;

std::string Timestamp(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone());
}

double Seconds(absl::Duration duration) {
  return static_cast<double>(absl::ToInt64Milliseconds(duration)) / 1000;
}

std::string Word(const std::string& printable) {
  return printable.empty() || absl::StrContains(printable, ' ') ? "\"" + printable + "\""
                                                                : printable;
}

}  // namespace

std::string FormatJson(const Event& event, const Labels& labels) {
  Json line = {{"time", Timestamp(event.time)},
               {"level", Name(event.level)},
               {"event", Name(event.type)},
               {"target", event.target},
               {"address", OrNull(event.address)},
               {"cause", OrNull(event.cause)},
               {"hint", OrNull(event.hint)},
               {"warning", OrNull(event.warning)},
               {"attempt", event.attempt},
               {"repeats", event.repeats},
               {"connections", event.connections},
               {"delay", event.delay ? Json(Seconds(*event.delay)) : Json()},
               {"elapsed", Seconds(event.elapsed)},
               {"labels", Json::object()}};
  for (const auto& [key, value] : labels) {
    line["labels"][key.substr(0, kLongestLabel)] = value.substr(0, kLongestLabel);
  }
  return Dump(line);
}

std::string FormatText(const Event& event, const Labels& labels) {
  std::string line = absl::StrCat(std::string(Name(event.type)), " target=", Word(event.target));
  if (!event.address.empty() && event.address != event.target) {
    absl::StrAppend(&line, " address=", Word(event.address));
  }
  if (event.cause) absl::StrAppend(&line, " cause=", std::string(Name(*event.cause)));
  const bool is_of_a_wait = event.type != Event::Type::kCallFailed;
  if (is_of_a_wait) absl::StrAppend(&line, " attempt=", event.attempt);
  if (event.repeats > 0) absl::StrAppend(&line, " repeats=", event.repeats);
  if (event.connections > 1) absl::StrAppend(&line, " connections=", event.connections);
  if (event.delay) absl::StrAppend(&line, " delay=", Seconds(*event.delay), "s");
  if (is_of_a_wait) absl::StrAppend(&line, " elapsed=", Seconds(event.elapsed), "s");
  for (const auto& [key, value] : labels) {
    absl::StrAppend(&line, " ", Word(Printable(key, kLongestLabel)), "=",
                    Word(Printable(value, kLongestLabel)));
  }
  for (const std::string* prose : {&event.hint, &event.warning}) {
    if (!prose->empty()) absl::StrAppend(&line, " | ", *prose);
  }
  return line;
}

std::string FormatPrefix(const Event& event) {
  return absl::StrCat(Timestamp(event.time), " ", std::string(Name(event.level)), " redial: ");
}

std::string FormatWarning(const std::string& warning, bool json) {
  Event event;
  event.time = absl::Now();
  event.level = Event::Level::kWarning;
  if (!json) return FormatPrefix(event) + warning;
  return Json{{"time", Timestamp(event.time)}, {"level", Name(event.level)}, {"warning", warning}}
      .dump();
}

}  // namespace internal
}  // namespace redial
