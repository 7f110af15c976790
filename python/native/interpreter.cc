#include "interpreter.h"

#include <pthread.h>

#include <atomic>
#include <mutex>
#include <shared_mutex>
#include <vector>

namespace redial::python {
namespace {

std::atomic<bool> forked = false;

// Never destroyed: threads may use it while the process exits.
struct Shared {
  std::shared_mutex entering;  // held, shared, while a thread waits for the GIL
  std::atomic<bool> stopped = false;
  std::mutex mutex;
  std::vector<PyObject*> dropped;
  std::atomic<bool> any_dropped = false;
};

Shared& TheShared() {
  static auto* const kShared = new Shared;
  return *kShared;
}

// Nothing with a destructor lies between this and the interpreter.
PyObject* Invoke(PyObject* function, PyObject* arguments) {
  try {
    return PyObject_CallObject(function, arguments);
  } catch (abi::__forced_unwind&) {
    SleepForEver();
  }
}

}  // namespace

bool Forked() { return forked; }

void NoteGrpcStarted() {
  static std::once_flag once;
  std::call_once(once, [] { pthread_atfork(nullptr, nullptr, [] { forked = true; }); });
}

Reference Keep(const py::handle& object) {
  return {object.inc_ref().ptr(), [](PyObject* unused) {
            Shared& shared = TheShared();
            const std::lock_guard lock(shared.mutex);
            shared.dropped.push_back(unused);
            shared.any_dropped = true;
          }};
}

void ReleaseDropped() {
  Shared& shared = TheShared();
  if (!shared.any_dropped || forked) return;
  std::vector<PyObject*> dropped;
  {
    const std::lock_guard lock(shared.mutex);
    dropped.swap(shared.dropped);
    shared.any_dropped = false;
  }
  for (PyObject* object : dropped) Py_DECREF(object);
}

bool CallPython(const Reference& function, const std::function<py::tuple()>& make_arguments,
                const std::function<void(const py::handle&)>& take_result) {
  Shared& shared = TheShared();
  std::shared_lock entering(shared.entering);
  if (shared.stopped) return false;
  const PyGILState_STATE state = PyGILState_Ensure();
  entering.unlock();
  bool returned = false;
  try {
    const auto result =
        py::reinterpret_steal<py::object>(Invoke(function.get(), make_arguments().ptr()));
    if (!result) throw py::error_already_set();
    take_result(result);
    returned = true;
  } catch (py::error_already_set& error) {
    error.discard_as_unraisable("a callback from redial");
  } catch (const std::exception&) {
    returned = false;  // the result was not of the type that it should be
  }
  PyGILState_Release(state);
  return returned;
}

void StopCallingPython() {
  if (forked) return;
  Shared& shared = TheShared();
  shared.stopped = true;
  WithoutGil([&] { const std::lock_guard wait_for_those_entering(shared.entering); });
}

}  // namespace redial::python
