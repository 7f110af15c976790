// A credentials plugin is the only code of ours that gRPC runs between choosing a connection and
// writing to it. This one adds no metadata. It is in C because the C++ kind either cannot wait or
// changes threads on every call.
#include "channel/address_check.h"

#include <array>
#include <atomic>
#include <mutex>

#include <grpcpp/client_context.h>

#include "channel/responder.h"
#include "runtime/process.h"
#include "runtime/workers.h"

namespace redial::internal {
namespace {

using grpc::experimental::ClientRpcInfo;

class SetsCredentials : public grpc::experimental::Interceptor {
 public:
  SetsCredentials(grpc_call_credentials* credentials, ClientRpcInfo* call)
      : credentials_(credentials), call_(call) {}

  // A call has room for one set of credentials, and gRPC offers no way to add these to the user's.
  void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
    if (batch->QueryInterceptionHookPoint(
            grpc::experimental::InterceptionHookPoints::PRE_SEND_INITIAL_METADATA) &&
        !call_->client_context()->credentials()) {
      grpc_call_set_credentials(call_->client_context()->c_call(), credentials_);
    }
    batch->Proceed();
  }

 private:
  grpc_call_credentials* const credentials_;
  ClientRpcInfo* const call_;
};

struct SetsCredentialsFactory : grpc::experimental::ClientInterceptorFactoryInterface {
  explicit SetsCredentialsFactory(grpc_call_credentials* credentials) : credentials(credentials) {}

  grpc::experimental::Interceptor* CreateClientInterceptor(ClientRpcInfo* call) override {
    return Forked() ? nullptr : new SetsCredentials(credentials, call);
  }

  grpc_call_credentials* const credentials;
};

}  // namespace

class AddressCheck::Plugin {
 public:
  explicit Plugin(Ask ask) : ask_(std::move(ask)) {}

  grpc_call_credentials* GiveToCredentials() {
    grpc_metadata_credentials_plugin plugin{};
    plugin.get_metadata = OnCall;
    plugin.destroy = [](void* self) { delete static_cast<Plugin*>(self); };
    plugin.state = this;
    plugin.type = "redial";
    return grpc_metadata_credentials_create_from_plugin(plugin, GRPC_SECURITY_NONE, nullptr);
  }

  void SetAddress(const Address& address) {
    const std::lock_guard lock(mutex_);
    address_ = address;
  }

 private:
  // One of gRPC's connections. Each has an auth context of its own, which is kept so that a later
  // one cannot take its place in memory.
  struct Transport {
    Transport(grpc_auth_metadata_context call, Address address) : address(std::move(address)) {
      grpc_auth_metadata_context_copy(&call, &context);
    }
    Transport(const Transport&) = delete;
    Transport& operator=(const Transport&) = delete;
    ~Transport() { grpc_auth_metadata_context_reset(&context); }

    const Address address;
    grpc_auth_metadata_context context{};
    std::atomic<bool> allowed = false;
  };

  // Gives 1 to let the call go now, and 0 if `resume` is to follow.
  static int OnCall(void* state, grpc_auth_metadata_context call,
                    grpc_credentials_plugin_metadata_cb resume, void* request,
                    grpc_metadata* /*metadata*/, size_t* count, grpc_status_code* status,
                    const char** error) {
    *count = 0;
    *status = GRPC_STATUS_OK;
    *error = nullptr;
    auto* const self = static_cast<Plugin*>(state);
    const std::shared_ptr<Transport> transport = self->Find(call);
    if (transport->allowed) return 1;
    self->ask_(transport->address, [transport, resume, request](bool allowed) {
      if (allowed) transport->allowed = true;
      Workers::ForCalls().Run([resume, request, allowed] {
        // A status that mentions the made-up domain is rewritten, with the diagnosis.
        resume(request, nullptr, 0, allowed ? GRPC_STATUS_OK : GRPC_STATUS_UNAVAILABLE,
               allowed ? nullptr : kSteeringDomain);
      });
    });
    return 0;
  }

  std::shared_ptr<Transport> Find(const grpc_auth_metadata_context& call) {
    const std::lock_guard lock(mutex_);
    for (const std::shared_ptr<Transport>& known : latest_) {
      if (known && known->context.channel_auth_context == call.channel_auth_context) return known;
    }
    latest_ = {std::make_shared<Transport>(call, address_), latest_[0]};
    return latest_[0];
  }

  const Ask ask_;
  std::mutex mutex_;
  Address address_;
  // The one before the newest is kept for a call that was slow to get here.
  std::array<std::shared_ptr<Transport>, 2> latest_;
};

AddressCheck::AddressCheck(Ask ask)
    : plugin_(new Plugin(std::move(ask))), credentials_(plugin_->GiveToCredentials()) {}

AddressCheck::~AddressCheck() { grpc_call_credentials_release(credentials_); }

std::unique_ptr<grpc::experimental::ClientInterceptorFactoryInterface> AddressCheck::MakeFactory()
    const {
  return std::make_unique<SetsCredentialsFactory>(credentials_);
}

void AddressCheck::SetAddress(const Address& address) { plugin_->SetAddress(address); }

}  // namespace redial::internal
