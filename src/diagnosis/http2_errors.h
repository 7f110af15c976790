#ifndef REDIAL_DIAGNOSIS_HTTP2_ERRORS_H_
#define REDIAL_DIAGNOSIS_HTTP2_ERRORS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "redial/diagnosis.h"

// The error codes with which HTTP/2 ends a stream (RST_STREAM) or a connection (GOAWAY).
namespace redial::internal {

struct Http2Error {
  std::string name;     // such as "HTTP/2 error 2, INTERNAL_ERROR"
  const char* meaning;  // what the error means, and what to do about it
  // The cause to report for the whole connection, if the error means that every call will fail.
  // Unset for an error that may affect only one call.
  std::optional<Cause> cause;
};

Http2Error DescribeHttp2Error(uint32_t code);

// Whether a GOAWAY's error code reports something other than an ordinary server shutdown. A server
// that shuts down sends NO_ERROR (0), or INTERNAL_ERROR (2) if it is gRPC's own server.
inline bool IsMoreThanStopping(uint32_t goaway) { return goaway != 0 && goaway != 2; }

}  // namespace redial::internal

#endif  // REDIAL_DIAGNOSIS_HTTP2_ERRORS_H_
