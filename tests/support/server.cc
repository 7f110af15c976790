#include "support/server.h"

#include <atomic>
#include <condition_variable>
#include <fstream>
#include <mutex>
#include <sstream>

#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>

namespace redial::test {
namespace {

using grpc::ServerContext;
using grpc::Status;

std::string Slurp(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::shared_ptr<grpc::ServerCredentials> Credentials(const ServerOptions& options) {
  if (options.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions ssl;
  ssl.pem_key_cert_pairs = {
      {Slurp(options.certificate + ".key"), Slurp(options.certificate + ".pem")}};
  if (!options.client_ca.empty()) {
    ssl.pem_root_certs = Slurp(options.client_ca);
    ssl.client_certificate_request = GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY;
  }
  return grpc::SslServerCredentials(ssl);
}

}  // namespace

// A health service with Check alone.
class Server::PolledHealth : public grpc::CallbackGenericService {
 public:
  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    struct Reactor : grpc::ServerGenericBidiReactor {
      void OnDone() override { delete this; }
      grpc::ByteBuffer answer;
    };
    auto* reactor = new Reactor;
    const grpc::Slice slice(serving ? "\x08\x01" : "\x08\x02", 2);
    reactor->answer = grpc::ByteBuffer(&slice, 1);
    if (context->method() == "/grpc.health.v1.Health/Check") {
      reactor->StartWriteAndFinish(&reactor->answer, {}, Status::OK);
    } else {
      reactor->Finish({grpc::StatusCode::UNIMPLEMENTED, ""});
    }
    return reactor;
  }

  std::atomic<bool> serving = true;
};

class Server::Service : public Echo::Service {
 public:
  Status Say(ServerContext* context, const Request* request, Response* response) override {
    *response = Record(*context, *request);
    return relay ? relay(*context) : End(*context, *request);
  }

  Status Listen(ServerContext* context, const Request* request,
                grpc::ServerWriter<Response>* writer) override {
    writer->Write(Record(*context, *request));
    return End(*context, *request);
  }

  Status Upload(ServerContext* context, grpc::ServerReader<Request>* reader,
                Response* response) override {
    for (Request request; reader->Read(&request);) {
      response->mutable_payload()->append(Record(*context, request).payload());
      if (request.fail_code() != 0) return End(*context, request);
    }
    return Status::OK;
  }

  Status Chat(ServerContext* context,
              grpc::ServerReaderWriter<Response, Request>* stream) override {
    for (Request request; stream->Read(&request);) {
      stream->Write(Record(*context, request));
      if (request.fail_code() != 0) return End(*context, request);
    }
    return Status::OK;
  }

  std::string address;
  std::function<void(uint64_t)> on_request;
  std::function<Status(ServerContext&)> relay;
  std::mutex mutex;
  std::condition_variable changed;
  int requests = 0;
  bool unblocked = false;

 private:
  Response Record(const ServerContext& context, const Request& request) {
    if (on_request) on_request(request.id());
    Response response;
    response.set_id(request.id());
    response.set_payload(request.payload());
    response.set_server(address);
    const auto token = context.client_metadata().find("token");
    if (token != context.client_metadata().end()) {
      response.set_token(token->second.data(), token->second.size());
    }
    const std::lock_guard lock(mutex);
    ++requests;
    changed.notify_all();
    return response;
  }

  Status End(ServerContext& context, const Request& request) {
    while (request.block() && !context.IsCancelled()) {
      std::unique_lock lock(mutex);
      if (changed.wait_for(lock, std::chrono::milliseconds(5), [&] { return unblocked; })) break;
    }
    if (!request.pushback().empty()) {
      context.AddTrailingMetadata("grpc-retry-pushback-ms", request.pushback());
    }
    if (request.fail_code() == 0) return Status::OK;
    return {static_cast<grpc::StatusCode>(request.fail_code()),
            request.payload().empty() ? "as asked" : request.payload()};
  }
};

Server::Server(const std::string& address, const ServerOptions& options)
    : service_(std::make_unique<Service>()) {
  service_->address = address;
  service_->on_request = options.on_request;
  service_->relay = options.relay;
  grpc::EnableDefaultHealthCheckService(options.health);
  grpc::ServerBuilder builder;
  builder.AddListeningPort(address, Credentials(options));
  builder.RegisterService(service_.get());
  if (options.health_without_watch) {
    polled_health_ = std::make_unique<PolledHealth>();
    builder.RegisterCallbackGenericService(polled_health_.get());
  }
  if (options.arguments.count("grpc.max_receive_message_length") == 0)
    builder.SetMaxReceiveMessageSize(-1);
  for (const auto& [name, value] : options.arguments) builder.AddChannelArgument(name, value);
  server_ = builder.BuildAndStart();
  if (!server_) throw std::runtime_error("cannot listen on " + address);
}

Server::~Server() { server_->Shutdown(std::chrono::system_clock::now()); }

void Server::SetServing(const std::string& service, bool serving) {
  if (polled_health_) {
    polled_health_->serving = serving;
    return;
  }
  server_->GetHealthCheckService()->SetServingStatus(service, serving);
}

void Server::Drain() { server_->Shutdown(); }

void Server::Unblock() {
  const std::lock_guard lock(service_->mutex);
  service_->unblocked = true;
  service_->changed.notify_all();
}

bool Server::AwaitRequests(int count) {
  std::unique_lock lock(service_->mutex);
  return service_->changed.wait_for(lock, std::chrono::seconds(30),
                                    [&] { return service_->requests >= count; });
}

int Server::requests() const {
  const std::lock_guard lock(service_->mutex);
  return service_->requests;
}

}  // namespace redial::test
