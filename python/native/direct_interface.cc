// The functions that redial/_supervised/core.py calls for every channel or every RPC. They take
// plain arguments, because a JSON request through RedialAsk() costs ten times as much. Each
// function that takes a `driver` calls the method of PythonDriver that has the same name.
#include "driver.h"
#include "mutators.h"
#include "news.h"
#include "options/environment.h"

namespace redial::python {
namespace {

// Holds the text that a function in this file last returned on this thread.
thread_local std::string latest_text;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// Returns a text that changes whenever an environment variable that affects channels does. The text
// is valid until this thread calls again.
const char* RedialEnvironment() {
  latest_text = internal::EnvironmentKey();
  return latest_text.c_str();
}

// Returns the messages that are queued for Python (news.h). The text is valid until this thread
// calls again.
const char* RedialTakeNews() {
  latest_text = TakeNews();
  return latest_text.c_str();
}

// Creates the C++ object for one connection. `plan` points to the channel's validated settings.
// Python got that pointer earlier, by calling RedialAsk() with the request name "plan". Python must
// pass the result to RedialFreeDriver().
DriverHandle* RedialNewDriver(const PlanHandle* plan, int64_t id) {
  return new DriverHandle(std::make_shared<PythonDriver>(id, *plan));
}

void RedialFreeDriver(const DriverHandle* driver) {
  if (!(*driver)->has_started()) return delete driver;
  // A started driver cancels timers as it is destroyed, which must be done as a task of the event
  // loop. If the loop is idle, Dispatch() runs that task on this thread, and so wakes no thread.
  internal::Dispatch([driver] { delete driver; });
}

void RedialFreePlan(const PlanHandle* plan) { delete plan; }

// Python must pass the result to RedialReturnMutator() once no channel refers to it.
grpc_socket_mutator* RedialMakeMutator(const DriverHandle* driver, int64_t number) {
  return (*driver)->MakeMutator(number);
}

void RedialReturnMutator(grpc_socket_mutator* mutator) { ReturnMutator(mutator); }

void RedialStart(const DriverHandle* driver, bool wants_ready) { (*driver)->Start(wants_ready); }

void RedialSetState(const DriverHandle* driver, int state, bool answered) {
  (*driver)->SetState(static_cast<internal::ChannelState>(state), answered);
}

void RedialNoteCalls(const DriverHandle* driver, int64_t waiting, bool any_is_impatient,
                     int64_t latest_number, int64_t newly_waited, int64_t newly_failed) {
  (*driver)->NoteCalls({waiting, any_is_impatient, latest_number, newly_waited, newly_failed});
}

bool RedialHasEnded(const DriverHandle* driver) { return (*driver)->HasEnded(); }

// Records a successful write on a stream. Returns -1 if gRPC has restarted the stream on another
// socket. gRPC can lose a message during a restart, so the caller must then cancel the stream.
//
// Otherwise returns the serial number of the socket that carried the stream's first write. Pass
// that number as `first` for the stream's next write. For its first write, pass 0.
int64_t RedialNoteWrite(const DriverHandle* driver, int64_t first) {
  return (*driver)->NoteWrite(first) ? first : -1;
}

bool RedialClose(const DriverHandle* driver) { return (*driver)->Close(); }

void RedialFlush(const DriverHandle* driver) { (*driver)->Flush(); }
}
#pragma GCC visibility pop

}  // namespace redial::python
