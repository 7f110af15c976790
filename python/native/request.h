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
  bool is_of_command = false;  // if so, the core writes the log, and Python's logging is not used
  Log log;
  std::vector<std::string> warnings;
  std::vector<internal::Header> headers;                 // of the command
  std::shared_ptr<internal::Certificates> certificates;  // of the keyword `tls`
  std::shared_ptr<const internal::Pems> pems;            // of grpcio's credentials
  std::string default_roots_file;
};

// From the JSON that redial/_base/settings.py makes.
absl::StatusOr<Request> ReadRequest(const Json& json);

// Whether each of grpcio's channels is allowed only one connection. A call that gRPC would have
// queued for the next then fails instead, so none gets ahead of on_connect or meets gRPC's backoff.
bool ChannelsAreSingleUse(const internal::Plan& plan);

// What Python needs to make the channels.
Json Describe(const Request& request);
// How the calls to one method are treated.
Json DescribeMethod(const Request& request, const std::string& method);
// The arguments of a probe's channel.
Json DescribeProbeChannel(const Request& request);
// What the command prints under "grpc".
Json DescribeRecipe(const Request& request);

}  // namespace redial::python

#endif  // REDIAL_PYTHON_NATIVE_REQUEST_H_
