// raw_client TARGET: the client before redial.
#include <grpcpp/grpcpp.h>

#include "greet.h"

int main(int argc, char** argv) {
  const char* target = argc > 1 ? argv[1] : "127.0.0.1:50051";
  const auto channel = grpc::CreateChannel(target, grpc::InsecureChannelCredentials());
  return Greet(channel, "raw gRPC") ? 0 : 1;
}
