#ifndef REDIAL_PYTHON_NATIVE_REQUEST_H_
#define REDIAL_PYTHON_NATIVE_REQUEST_H_

#include <memory>
#include <string>
#include <vector>

#include "diagnosis/json.h"
#include "options/header.h"
#include "options/plan.h"
#include "tls/renewal.h"

namespace redial::python {

using internal::Json;

// The validated target, keywords and credentials of one Python channel.
struct Request {
  std::shared_ptr<const internal::Plan> plan;
  // True for `python -m redial`. The log is then written from C++, not through Python's logging.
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

// Whether each grpcio channel may connect only once in its life. Normally gRPC queues calls while
// it reconnects, and sends them as soon as it has. A single-use channel cannot reconnect, so gRPC
// fails those calls unsent, and Python makes them again on a new channel. Python can thus delay the
// calls until on_connect, the user's callback for each new connection, has run. The calls also
// avoid gRPC's backoff delay.
bool ChannelsAreSingleUse(const internal::Plan& plan);

// Returns the settings that Python needs to make the channels. They become the fields of the class
// Plan in redial/_supervised/plan.py.
Json Describe(const Request& request);
// Returns the settings for calls to `method`: how long they wait for a connection, their timeout,
// and whether gRPC may retry them. These become the fields of Rule in redial/_supervised/plan.py.
Json DescribeMethod(const Request& request, const std::string& method);
// Returns the channel arguments for a probe. A probe is a temporary channel to one address, which
// redial opens to find out whether and why connecting fails.
Json DescribeProbeChannel(const Request& request);
// Returns the target and arguments with which a plain gRPC channel could connect, or null if there
// are none. `python -m redial` prints them under the key "grpc".
Json DescribeRecipe(const Request& request);

}  // namespace redial::python

#endif  // REDIAL_PYTHON_NATIVE_REQUEST_H_
