// The functions that redial/_supervised/core.py calls for every channel or every RPC. They take
// plain arguments, because a question in JSON (interface.cc) costs ten times as much. Each that
// takes a `link` calls the method of Link that has the same name.
#include "link.h"
#include "mutators.h"
#include "options/environment.h"

using redial::python::LinkHandle;
using redial::python::PlanHandle;

#pragma GCC visibility push(default)
extern "C" {

// Returns a text that changes whenever an environment variable that affects channels does. The text
// is valid until this thread calls again.
const char* RedialEnvironment() {
  thread_local std::string key;
  key = redial::internal::EnvironmentKey();
  return key.c_str();
}

// `plan` comes from the question "plan". Python must pass the result to RedialFreeLink().
LinkHandle* RedialNewLink(const PlanHandle* plan, int64_t id) {
  return new LinkHandle(std::make_shared<redial::python::Link>(id, *plan));
}

void RedialFreeLink(const LinkHandle* link) { delete link; }

void RedialFreePlan(const PlanHandle* plan) { delete plan; }

// Python must pass the result to RedialReturnMutator() once no channel refers to it.
grpc_socket_mutator* RedialMakeMutator(const LinkHandle* link, int64_t number) {
  return (*link)->MakeMutator(number);
}

void RedialReturnMutator(grpc_socket_mutator* mutator) { redial::python::ReturnMutator(mutator); }

void RedialStart(const LinkHandle* link, bool wants_ready) { (*link)->Start(wants_ready); }

void RedialSetState(const LinkHandle* link, int state, bool answered) {
  (*link)->SetState(static_cast<redial::internal::ChannelState>(state), answered);
}

void RedialNoteCalls(const LinkHandle* link, int64_t waiting, bool any_is_impatient,
                     int64_t latest_number, int64_t newly_waited, int64_t newly_failed) {
  (*link)->NoteCalls({waiting, any_is_impatient, latest_number, newly_waited, newly_failed});
}

bool RedialHasEnded(const LinkHandle* link) { return (*link)->HasEnded(); }

// Records a successful write on a stream. `first` is the number of the socket that took the
// stream's first write, or 0 if there was none before. Returns the new value of `first`, or -1 if
// the stream may have lost a message and must be ended.
int64_t RedialNoteWrite(const LinkHandle* link, int64_t first) {
  return (*link)->NoteWrite(first) ? first : -1;
}

void RedialClose(const LinkHandle* link) { (*link)->Close(); }

void RedialFlush(const LinkHandle* link) { (*link)->Flush(); }
}
#pragma GCC visibility pop
