#ifndef REDIAL_LOG_FORMAT_H_
#define REDIAL_LOG_FORMAT_H_

#include <map>
#include <string>

#include "redial/event.h"

// Functions that format one event as one line of printable ASCII.
namespace redial::internal {

using Labels = std::map<std::string, std::string>;

std::string FormatJson(const Event& event, const Labels& labels);
// Omits the time and the level, which a logger's pattern adds.
std::string FormatText(const Event& event, const Labels& labels);
// Returns the time and the level, to go before the result of FormatText().
std::string FormatPrefix(const Event& event);

// A whole line for a warning that belongs to no connection.
std::string FormatWarning(const std::string& warning, bool json);

}  // namespace redial::internal

#endif  // REDIAL_LOG_FORMAT_H_
