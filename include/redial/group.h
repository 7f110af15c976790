#ifndef REDIAL_GROUP_H_
#define REDIAL_GROUP_H_

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "redial/connection.h"
#include "redial/export.h"
#include "redial/options.h"

namespace redial {

// A connection to each of several servers, such as shards, or a primary and its standbys. Copies
// share the connections. Thread-safe.
class REDIAL_EXPORT Group {
 public:
  // Starts connecting and returns without waiting. If one target is refused, none is dialled.
  static absl::StatusOr<Group> Open(const std::vector<std::string>& targets,
                                    const Options& options = {});

  // In the order of the targets.
  const std::vector<Connection>& connections() const { return connections_; }

  // Both waits fail as Connection::Wait does. GetDiagnoses tells why each target is missing.
  // Blocks until every target has been ready.
  absl::Status WaitAll(absl::Duration limit = absl::InfiniteDuration()) const;
  // Blocks until a target is ready, and gives the index of the earliest that is.
  absl::StatusOr<size_t> WaitAny(absl::Duration limit = absl::InfiniteDuration()) const;

  // Closes every connection.
  void Close() const;

 private:
  explicit Group(std::vector<Connection> connections) : connections_(std::move(connections)) {}
  std::vector<internal::ConnectionState*> states() const;

  std::vector<Connection> connections_;
};

}  // namespace redial

#endif  // REDIAL_GROUP_H_
