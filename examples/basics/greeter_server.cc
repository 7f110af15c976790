// greeter_server ADDRESS: an ordinary gRPC server. redial needs nothing from it.
#include <iostream>

#include <grpcpp/grpcpp.h>

#include "greeter.grpc.pb.h"

class Service : public greeter::Greeter::Service {
  grpc::Status Greet(grpc::ServerContext* /*context*/, const greeter::Text* name,
                     greeter::Text* reply) override {
    reply->set_text("Hello, " + name->text());
    return grpc::Status::OK;
  }
};

int main(int argc, char** argv) {
  const char* address = argc > 1 ? argv[1] : "127.0.0.1:50051";
  Service service;
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, grpc::InsecureServerCredentials()).RegisterService(&service);
  const std::unique_ptr<grpc::Server> server = builder.BuildAndStart();
  if (!server) return 1;
  std::cout << "server: listening on " << address << std::endl;
  server->Wait();
}
