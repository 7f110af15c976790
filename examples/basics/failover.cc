// failover PRIMARY STANDBY: greets for each line of its input, through whichever aggregator is up.
#include <redial/redial.h>

#include "greet.h"

int main(int argc, char** argv) {
  redial::Options options;
  options.calls_wait = false;  // there is somewhere else to go
  const auto group = redial::Group::Open({argv + 1, argv + argc}, options);
  if (!group.ok()) {
    std::cerr << group.status().message() << "\n";
    return 2;
  }
  for (std::string line; std::getline(std::cin, line);) {
    // A greeting is safe to repeat, at the same server or at another.
    const grpc::Status status =
        redial::Retry({}, [&](redial::Attempt& /*attempt*/) -> grpc::Status {
          const absl::StatusOr<size_t> chosen = group->WaitAny();
          if (!chosen.ok())
            return {grpc::StatusCode::ABORTED, std::string(chosen.status().message())};
          const bool greeted =
              Greet(group->connections()[*chosen].channel(), line + " at " + argv[1 + *chosen]);
          return greeted ? grpc::Status::OK
                         : grpc::Status(grpc::StatusCode::UNAVAILABLE, "no greeting");
        });
    if (!status.ok()) {
      std::cerr << status.error_message() << "\n";
      return 1;
    }
  }
}
