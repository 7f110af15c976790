#ifndef REDIAL_CLI_HEADERS_H_
#define REDIAL_CLI_HEADERS_H_

#include <functional>
#include <vector>

#include <redial/options.h>

#include "options/header.h"

namespace redial::command {

// Returns interceptors that add `headers` to each call, and hide the headers' values, which may be
// secrets, in the status message that comes back.
std::function<InterceptorFactories()> AddHeaders(std::vector<internal::Header> headers);

}  // namespace redial::command

#endif  // REDIAL_CLI_HEADERS_H_
