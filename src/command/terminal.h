#ifndef REDIAL_COMMAND_TERMINAL_H_
#define REDIAL_COMMAND_TERMINAL_H_

#include <string>

// Helpers for writing to standard error, and for handling SIGINT and SIGTERM.
namespace redial::command {

// Whether `fd` is a terminal that understands escape sequences.
bool IsTerminal(int fd);
bool WantsColour(int fd);

// Writes to standard error. If that is a full pipe which nobody reads, drops the text after a short
// wait instead of blocking.
void WriteError(const std::string& text);
// Like WriteError(), for one line, with "redial: " before it.
void Complain(const std::string& message);

// Installs handlers for SIGINT and SIGTERM. After either signal, Interruption() returns its number,
// and the process has two seconds to print its results before it is ended.
void CatchInterruptions();
// Returns the number of the signal that has been caught, or zero if there is none.
int Interruption();
// Ends the process with the signal that was caught. A shell stops its script only if the command
// died of the signal, rather than exiting.
void DieOfInterruption();

}  // namespace redial::command

#endif  // REDIAL_COMMAND_TERMINAL_H_
