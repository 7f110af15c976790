#ifndef REDIAL_PYTHON_NATIVE_REQUEST_H_
#define REDIAL_PYTHON_NATIVE_REQUEST_H_

#include <memory>
#include <string>
#include <vector>

#include "news.h"
#include "options/header.h"
#include "options/plan.h"
#include "tls/renewal.h"

namespace redial::python {

// A target, its keywords and its credentials, checked.
struct Request {
  std::shared_ptr<const internal::Plan> plan;
  // True for `python -m redial`. The core then writes the log, and Python's logging is not used.
  bool is_of_command = false;
  Log log;
  std::vector<std::string> warnings;
  std::vector<internal::Header> headers;                 // from the command line
  std::shared_ptr<internal::Certificates> certificates;  // from the keyword `tls`
  std::shared_ptr<const internal::Pems> pems;            // read from grpcio's credentials
  std::string default_roots_file;
};

// Parses and checks the JSON request that redial/_base/settings.py makes.
absl::StatusOr<Request> ReadRequest(const Json& json);

// Whether each of grpcio's channels is allowed only one connection. A call that gRPC would have
// queued for the next then fails instead, so none gets ahead of on_connect or meets gRPC's backoff.
bool ChannelsAreSingleUse(const internal::Plan& plan);

// Returns the settings that Python needs to make the channels. Python keeps them as `Link.plan`.
Json Describe(const Request& request);
// How the calls to one method are treated.
Json DescribeMethod(const Request& request, const std::string& method);
// The arguments of a probe's channel.
Json DescribeProbeChannel(const Request& request);
// Returns the target and arguments with which a plain gRPC channel could connect, or null if there
// are none. The command prints them under "grpc".
Json DescribeRecipe(const Request& request);

}  // namespace redial::python

#endif  // REDIAL_PYTHON_NATIVE_REQUEST_H_
