#ifndef REDIAL_LOG_H_
#define REDIAL_LOG_H_

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "redial/event.h"

namespace spdlog {
class logger;
}

namespace redial {

struct Log {
  enum class Format { kText, kJson, kOff };
  Format format = Format::kText;
  std::shared_ptr<spdlog::logger> logger;     // null: standard error
  std::map<std::string, std::string> labels;  // added to every line, such as job and rank
  // The lowest level to write. Unset: info, or the level of `logger`.
  std::optional<Event::Level> level = {};
};

}  // namespace redial

#endif  // REDIAL_LOG_H_
