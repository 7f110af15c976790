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
// The same for one line, with the command's name before it.
void Complain(const std::string& message);

// From here on, SIGINT and SIGTERM leave the command a moment to report before they end it.
void CatchInterruptions();
// The signal that has come, or zero.
int Interruption();
// Dying of the signal is what tells a shell to stop its script too.
void DieOfInterruption();

}  // namespace redial::command

#endif  // REDIAL_COMMAND_TERMINAL_H_
