#ifndef REDIAL_TESTS_SUPPORT_SERVER_H_
#define REDIAL_TESTS_SUPPORT_SERVER_H_

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "echo.grpc.pb.h"

namespace redial::test {

struct ServerOptions {
  std::string certificate;  // a path, less ".pem" and ".key"
  std::string client_ca;
  bool health = false;
  bool health_without_watch = false;
  std::map<std::string, int> arguments;
  std::function<void(uint64_t id)> on_request;
  // Gives the status of Say, as a gateway would.
  std::function<grpc::Status(grpc::ServerContext&)> relay;
};

// A real gRPC server in this process. Destroying it cuts the calls under way.
class Server {
 public:
  explicit Server(const std::string& address, const ServerOptions& options = {});
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  void SetServing(const std::string& service, bool serving);
  // Stops listening, sends GOAWAY, and blocks until the calls under way have ended.
  void Drain();
  // Lets blocked calls go, now and from now on.
  void Unblock();
  // Blocks until this many requests have arrived. False after a long wait.
  bool AwaitRequests(int count);
  int requests() const;

 private:
  class Service;
  class PolledHealth;
  std::unique_ptr<Service> service_;
  std::unique_ptr<PolledHealth> polled_health_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace redial::test

#endif  // REDIAL_TESTS_SUPPORT_SERVER_H_
