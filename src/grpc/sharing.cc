#include "grpc/sharing.h"

#include <algorithm>
#include <map>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "grpc/open.h"
#include "options/environment.h"

namespace redial::internal {
namespace {

// Returns a key that is equal for channels that may share a connection. It contains the memory
// addresses of objects that `options` holds, so it is valid only while those objects live.
std::string SharingKey(const std::string& target, const Options& options) {
  const bool is_plaintext = SecurityOf(*options.credentials) == Security::kPlaintext;
  std::vector<std::string> parts = {
      target, EnvironmentKey(),
      absl::StrCat(absl::Hex(is_plaintext ? nullptr : options.credentials.get()))};
  // Sort the arguments by name. gRPC ignores their order, except that the first of two with the
  // same name counts.
  std::map<absl::string_view, std::string> arguments;
  const grpc_channel_args all = options.channel_arguments.c_channel_args();
  for (const grpc_arg& one : absl::MakeSpan(all.args, all.num_args)) {
    std::string value = absl::StrCat(one.key, "=", one.type, ":");
    if (one.type == GRPC_ARG_INTEGER) absl::StrAppend(&value, one.value.integer);
    if (one.type == GRPC_ARG_STRING) absl::StrAppend(&value, one.value.string);
    if (one.type == GRPC_ARG_POINTER) absl::StrAppend(&value, absl::Hex(one.value.pointer.p));
    arguments.emplace(one.key, std::move(value));
  }
  for (auto& [name, value] : arguments) parts.push_back(std::move(value));
  return absl::StrJoin(parts, absl::string_view("\0", 1));
}

// A connection that several channels share. Each channel holds a reference until it is closed or
// destroyed, and releasing the last reference ends the connection.
class SharedConnection {
 public:
  // Returns a connection registered under `key` that a new channel can join, or null if none can.
  static std::shared_ptr<SharedConnection> Find(const std::string& key) {
    // Declared before the lock, so that `found` is destroyed after the lock is released.
    std::vector<std::shared_ptr<SharedConnection>> found;
    const MutexLock lock(registry_mutex);
    for (auto [next, end] = Registry().equal_range(key); next != end; ++next) {
      const std::shared_ptr<SharedConnection>& one = found.emplace_back(next->second.lock());
      // Skip a connection that has given up on an incurable fault, since a channel that joined it
      // would fail without waiting.
      if (one && one->first_->runner().state().report().stopped != StopReason::kIncurable)
        return one;
    }
    return nullptr;
  }

  // Starts the connection of `first`, registers it under `key` for other channels to join, and
  // returns it. If another thread has just registered one under `key`, returns that instead.
  static std::shared_ptr<SharedConnection> FindOrStart(const std::string& key,
                                                       std::shared_ptr<const Options> options,
                                                       std::shared_ptr<ConnectionState> first) {
    static Mutex one_at_a_time;
    // Declared before the lock, so that `found` is destroyed after the lock is released.
    std::shared_ptr<SharedConnection> found;
    const MutexLock starting(one_at_a_time);
    if ((found = Find(key))) return found;
    auto made = std::make_shared<SharedConnection>(std::move(options), std::move(first));
    made->first_->HoldUntilClosed(made);
    made->first_->Start();
    const MutexLock lock(registry_mutex);
    made->place_ = Registry().emplace(key, made);
    return made;
  }

  SharedConnection(std::shared_ptr<const Options> options, std::shared_ptr<ConnectionState> first)
      : options_(std::move(options)),
        first_(std::move(first)),
        supervised_channel_(first_->supervised_channel()) {}
  SharedConnection(const SharedConnection&) = delete;
  SharedConnection& operator=(const SharedConnection&) = delete;
  ~SharedConnection() {
    {
      const MutexLock lock(registry_mutex);
      Registry().erase(place_);
    }
    first_->CloseConnection(Now());
    DropChannel(std::move(supervised_channel_));
  }

  const ConnectionState& first() const { return *first_; }

 private:
  using ByKey = std::multimap<std::string, std::weak_ptr<SharedConnection>>;

  static ByKey& Registry() ABSL_EXCLUSIVE_LOCKS_REQUIRED(registry_mutex) {
    static auto* const kAll = new ByKey;
    return *kAll;
  }

  static inline Mutex registry_mutex;
  ByKey::iterator place_;
  // Keeps alive the objects whose memory addresses are in the key, so that no other object can
  // reuse those addresses.
  const std::shared_ptr<const Options> options_;
  const std::shared_ptr<ConnectionState> first_;
  std::shared_ptr<grpc::Channel> supervised_channel_;
};

absl::StatusOr<std::shared_ptr<grpc::Channel>> Join(
    const std::shared_ptr<SharedConnection>& connection,
    std::function<InterceptorFactories()> interceptors) {
  const auto member =
      std::make_shared<ConnectionState>(connection->first(), std::move(interceptors));
  absl::StatusOr<std::shared_ptr<grpc::Channel>> channel = member->MakeChannel();
  if (channel.ok()) member->HoldUntilClosed(connection);
  return channel;
}

absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenAlone(const std::string& target,
                                                         const Options& options) {
  const auto opened = Open({target}, options, Syntax::kGrpc);
  if (!opened.ok()) return opened.status();
  return opened->front().channel;
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::Channel>> OpenShared(const std::string& target,
                                                          Options options) {
  // Do not share if there are both interceptors and a health check. A shared connection's health
  // check runs without any channel's interceptors, but may need a token that they add.
  if (options.interceptors && options.health_service) return OpenAlone(target, options);
  // The connection can outlive this channel, so it must not keep this channel's interceptors.
  std::function<InterceptorFactories()> interceptors = std::exchange(options.interceptors, nullptr);
  const auto common = std::make_shared<const Options>(std::move(options));
  const std::string key = SharingKey(target, *common);
  if (const auto found = SharedConnection::Find(key)) return Join(found, std::move(interceptors));

  const auto prepared = Prepare({target}, *common, Syntax::kGrpc);
  if (!prepared.ok()) return prepared.status();
  const auto& [channel, state] = prepared->front();
  if (state->plan().is_shared) {
    const auto connection = SharedConnection::FindOrStart(key, common, state);
    const bool is_first = &connection->first() == state.get() && !interceptors;
    return is_first ? channel : Join(connection, std::move(interceptors));
  }
  if (interceptors) {
    Options own = *common;
    own.interceptors = std::move(interceptors);
    return OpenAlone(target, own);
  }
  state->Start();
  return channel;
}

}  // namespace redial::internal
