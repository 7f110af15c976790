#ifndef REDIAL_COMMAND_TERMINAL_H_
#define REDIAL_COMMAND_TERMINAL_H_

#include <string>

// Standard error and signals.
namespace redial::command {

// Whether `fd` is a terminal that understands escape sequences.
bool IsTerminal(int fd);
bool WantsColour(int fd);

// Writes to standard error. If nobody is reading that, the text is dropped after a moment.
void WriteError(const std::string& text);
// Like WriteError(), for one line, with "redial: " before it.
void Complain(const std::string& message);

// From here on, SIGINT and SIGTERM leave the command a moment to report before they end it.
void CatchInterruptions();
// Returns the number of the signal that has been caught, or zero if there is none.
int Interruption();
// Ends the process with the signal that was caught. A shell stops its script only if the command
// died of the signal, rather than exiting.
void DieOfInterruption();

}  // namespace redial::command

#endif  // REDIAL_COMMAND_TERMINAL_H_
