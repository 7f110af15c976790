#ifndef REDIAL_EXAMPLES_BASICS_GREET_H_
#define REDIAL_EXAMPLES_BASICS_GREET_H_

#include <iostream>
#include <memory>
#include <string>

#include <grpcpp/channel.h>

#include "greeter.grpc.pb.h"

// Makes one call and prints the outcome. It is the same for either kind of channel.
inline bool Greet(const std::shared_ptr<grpc::Channel>& channel, const std::string& name) {
  grpc::ClientContext context;
  greeter::Text request;
  greeter::Text reply;
  request.set_text(name);
  const grpc::Status status = greeter::Greeter::NewStub(channel)->Greet(&context, request, &reply);
  std::cout << name << ": " << (status.ok() ? reply.text() : status.error_message()) << std::endl;
  return status.ok();
}

#endif  // REDIAL_EXAMPLES_BASICS_GREET_H_
