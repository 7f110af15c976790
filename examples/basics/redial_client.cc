// redial_client TARGET: raw_client after the one-word change.
#include <redial/redial.h>

#include "greet.h"

int main(int argc, char** argv) {
  const char* target = argc > 1 ? argv[1] : "127.0.0.1:50051";
  const auto channel = redial::CreateChannel(target, grpc::InsecureChannelCredentials());
  return Greet(channel, "redial") ? 0 : 1;
}
