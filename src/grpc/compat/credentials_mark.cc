#include "grpc/compat/credentials_mark.h"

#include <array>
#include <string_view>

#include <grpc/grpc_security.h>
#include <grpcpp/security/credentials.h>

#include "grpc/compat/private_fields.h"

namespace redial::internal {
namespace {

// When a call fails before its credentials have supplied a token, redial can report that the
// credentials were stuck. It does so only if the call lasted at least this long. A shorter call
// could have run out of time at any stage, even with working credentials.
constexpr absl::Duration kShortestStuck = absl::Milliseconds(50);
constexpr size_t kCounts = 256;

// Returns the number of calls to `method` for which gRPC has invoked the empty credentials that
// CredentialsMark adds. Methods whose names hash alike share a count.
std::atomic<int64_t>& CountOf(std::string_view method) {
  static std::array<std::atomic<int64_t>, kCounts> counts;
  return counts[std::hash<std::string_view>()(method.substr(method.rfind('/') + 1)) % kCounts];
}

// Returns the marker for a call that has no credentials of its own. The marker is a credentials
// plugin that adds no metadata, and only counts how often gRPC invokes it. This marker uses the C
// API, because a C++ plugin starts threads in old gRPC releases. MarkToCompose() returns a C++
// marker, which is used only when it must be combined with a call's own C++ credentials.
grpc_call_credentials* MarkAlone() {
  static grpc_call_credentials* const kMark = [] {
    grpc_metadata_credentials_plugin plugin{};
    plugin.type = "redial";
    plugin.get_metadata = [](void* /*state*/, grpc_auth_metadata_context call,
                             grpc_credentials_plugin_metadata_cb /*later*/, void* /*argument*/,
                             grpc_metadata* /*metadata*/, size_t* count, grpc_status_code* code,
                             const char** error) {
      ++CountOf(call.method_name);
      *count = 0;
      *code = GRPC_STATUS_OK;
      *error = nullptr;
      // A non-zero result tells gRPC that the plugin has finished synchronously.
      return 1;
    };
    return grpc_metadata_credentials_create_from_plugin(plugin, GRPC_SECURITY_NONE, nullptr);
  }();
  return kMark;
}

const std::shared_ptr<grpc::CallCredentials>& MarkToCompose() {
  struct Plugin : grpc::MetadataCredentialsPlugin {
    bool IsBlocking() const override { return false; }
    grpc::Status GetMetadata(grpc::string_ref /*url*/, grpc::string_ref method,
                             const grpc::AuthContext& /*channel*/,
                             std::multimap<std::string, std::string>* /*metadata*/) override {
      ++CountOf({method.data(), method.size()});
      return grpc::Status::OK;
    }
  };
  static const auto* const kMark =
      new std::shared_ptr(grpc::experimental::MetadataCredentialsFromPlugin(
          std::make_unique<Plugin>(), GRPC_SECURITY_NONE));
  return *kMark;
}

}  // namespace

CredentialsMark::CredentialsMark(absl::string_view method)
    : times_reached_(CountOf({method.data(), method.size()})) {}

void CredentialsMark::Set(grpc::ClientContext& context) {
  before_ = times_reached_;
  set_at_ = Now();
  std::shared_ptr<grpc::CallCredentials> users = CredentialsOf(context);
  if (!users) return void(grpc_call_set_credentials(context.c_call(), MarkAlone()));
  context.set_credentials(grpc::CompositeCallCredentials(users, MarkToCompose()));
  CredentialsOf(context) = std::move(users);
}

bool CredentialsMark::IsUnreached() const {
  return times_reached_ == before_ && Now() - set_at_ >= kShortestStuck;
}

}  // namespace redial::internal
