#ifndef REDIAL_PYTHON_NATIVE_OPTIONS_H_
#define REDIAL_PYTHON_NATIVE_OPTIONS_H_

#include <redial/redial.h>

#include "interpreter.h"

namespace redial::python {

struct Credentials {
  std::shared_ptr<grpc::CallCredentials> credentials;
};

// Adds the class Options, and those that its fields need.
void BindOptions(py::module_& module);

}  // namespace redial::python

#endif  // REDIAL_PYTHON_NATIVE_OPTIONS_H_
