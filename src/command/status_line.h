#ifndef REDIAL_COMMAND_STATUS_LINE_H_
#define REDIAL_COMMAND_STATUS_LINE_H_

#include <cstddef>

#include "command/flags.h"
#include "redial/diagnosis.h"

// The line that `redial wait` keeps up to date on a terminal. If standard error is not a terminal,
// these functions draw nothing.
namespace redial::command {

constexpr absl::Duration kRedrawStatusEvery = absl::Milliseconds(50);

// Returns the request's log settings. If standard error is a terminal, they are changed so that
// each log line first erases the status line.
Log LogBesideStatusLine(const Request& request);

// Draws the status line. `first` is the diagnosis of the first target that is not ready, and
// `others` is how many more are not ready.
void DrawStatusLine(const Request& request, const Diagnosis& first, size_t others);
void EraseStatusLine();

}  // namespace redial::command

#endif  // REDIAL_COMMAND_STATUS_LINE_H_
