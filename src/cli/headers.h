#ifndef REDIAL_CLI_HEADERS_H_
#define REDIAL_CLI_HEADERS_H_

#include <functional>
#include <vector>

#include <redial/options.h>

#include "options/header.h"

namespace redial::command {

// Interceptors that add these to each call, and take their values out of what the server answers.
std::function<InterceptorFactories()> AddHeaders(std::vector<internal::Header> headers);

}  // namespace redial::command

#endif  // REDIAL_CLI_HEADERS_H_
