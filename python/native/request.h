#ifndef REDIAL_PYTHON_NATIVE_REQUEST_H_
#define REDIAL_PYTHON_NATIVE_REQUEST_H_

#include <memory>
#include <string>
#include <vector>

#include "news.h"
#include "options/header.h"
#include "options/plan.h"
#include "tls/certificates.h"

namespace redial::python {

// A target, its keywords and its credentials, checked.
struct Request {
  std::shared_ptr<const internal::Plan> plan;
  Log log;
  std::vector<std::string> warnings;
  std::vector<internal::Header> headers;                 // of the command
  std::shared_ptr<internal::Certificates> certificates;  // of the keyword `tls`
  std::shared_ptr<const internal::Pems> pems;            // of grpcio's credentials
  std::string default_roots_file;
};

// From the JSON that redial/_settings.py makes.
absl::StatusOr<Request> ReadRequest(const Json& json);

// What Python needs to make the channels.
Json Describe(const Request& request);
// The arguments of a probe's channel.
Json DescribeProbeChannel(const Request& request);
// What the command prints under "grpc".
Json DescribeRecipe(const Request& request);

}  // namespace redial::python

#endif  // REDIAL_PYTHON_NATIVE_REQUEST_H_
