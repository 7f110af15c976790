#ifndef REDIAL_PYTHON_NATIVE_INTERPRETER_H_
#define REDIAL_PYTHON_NATIVE_INTERPRETER_H_

#include <cxxabi.h>
#include <pybind11/pybind11.h>
#include <unistd.h>

#include <functional>
#include <memory>

// The rules for threads that come and go from the interpreter. Once it is shutting down, Python
// ends any other thread that asks for the GIL by unwinding its stack, which C++ code does not
// survive. So such a thread is put to sleep instead.
namespace redial::python {

namespace py = pybind11;

[[noreturn]] inline void SleepForEver() {
  for (;;) pause();
}

// Runs `work`, which must not throw, with the GIL released.
template <typename Work>
void WithoutGil(Work work) {
  PyThreadState* const state = PyEval_SaveThread();
  work();
  try {
    PyEval_RestoreThread(state);
  } catch (abi::__forced_unwind&) {
    SleepForEver();
  }
}

// Whether this is a fork of the process in which gRPC was started. It has none of gRPC's threads.
bool Forked();
void NoteGrpcStarted();

// Destroys an object without the GIL, since that may wait for a thread that needs it. In a forked
// child the object is left alone.
struct DeleteWithoutGil {
  template <typename T>
  void operator()(T* object) const {
    if (!Forked()) WithoutGil([object] { delete object; });
  }
};
template <typename T>
using Holder = std::unique_ptr<T, DeleteWithoutGil>;

// A reference to an object that any thread may copy or drop without the GIL. It is given up at the
// next ReleaseDropped.
using Reference = std::shared_ptr<PyObject>;
Reference Keep(const py::handle& object);
void ReleaseDropped();

// Calls `function` from one of redial's or gRPC's threads. The other two run with the GIL. False if
// it raised, or the interpreter is shutting down.
bool CallPython(const Reference& function, const std::function<py::tuple()>& make_arguments,
                const std::function<void(const py::handle&)>& take_result);
// No call begins after this returns.
void StopCallingPython();

}  // namespace redial::python

#endif  // REDIAL_PYTHON_NATIVE_INTERPRETER_H_
