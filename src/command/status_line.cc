#include "command/status_line.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include <absl/strings/str_cat.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/ansicolor_sink.h>

#include "command/terminal.h"

namespace redial::command {
namespace {

constexpr const char* kEraseLine = "\r\033[K";

}  // namespace

Log LogBesideStatusLine(const Request& request) {
  Log log = request.log;
  if (!IsTerminal(STDERR_FILENO)) return log;
  const auto mode =
      WantsColour(STDERR_FILENO) ? spdlog::color_mode::always : spdlog::color_mode::never;
  log.logger = std::make_shared<spdlog::logger>(
      "redial", std::make_shared<spdlog::sinks::ansicolor_stderr_sink_mt>(mode));
  log.logger->set_pattern(absl::StrCat(kEraseLine, request.json ? "%v" : "%H:%M:%S.%e %^%l%$ %v"));
  return log;
}

void DrawStatusLine(const Request& request, const Diagnosis& first, size_t others) {
  if (!IsTerminal(STDERR_FILENO)) return;
  std::string line = absl::StrCat("waiting for ", first.target);
  if (others > 0) absl::StrAppend(&line, " and ", others, " more");
  if (first.cause) absl::StrAppend(&line, ": ", std::string(Name(*first.cause)));
  absl::StrAppend(&line, ", attempt ", first.attempts);
  const absl::Duration left = request.settings.timeout - first.elapsed;
  if (left != absl::InfiniteDuration() && left > absl::ZeroDuration())
    absl::StrAppend(&line, ", ", absl::FormatDuration(absl::Ceil(left, absl::Seconds(1))), " left");
  winsize window{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &window);
  // A line that wraps cannot be erased, so cut it to the terminal's width. Keep the end, which is
  // the part that changes.
  const size_t width = window.ws_col > 1 ? window.ws_col - 1 : line.size();
  WriteError(kEraseLine + line.substr(line.size() - std::min(line.size(), width)));
}

void EraseStatusLine() {
  if (IsTerminal(STDERR_FILENO)) WriteError(kEraseLine);
}

}  // namespace redial::command
