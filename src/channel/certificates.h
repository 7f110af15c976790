#ifndef REDIAL_CHANNEL_CERTIFICATES_H_
#define REDIAL_CHANNEL_CERTIFICATES_H_

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include <absl/status/statusor.h>

#include "options/pem.h"
#include "probe/tls_session.h"
#include "redial/options.h"
#include "runtime/loop.h"

namespace redial::internal {

class MemoryFiles;

// The credentials for a `Tls`, kept up to date with its files. gRPC's own watcher drops a good set
// for a bad one, so it is shown only copies that have been checked. Connections with the same files
// share one of these. Thread-safe.
class Certificates : public std::enable_shared_from_this<Certificates> {
 public:
  // Fails with InvalidArgument. A pipe gets `limit` to deliver its text, and is read only once.
  static absl::StatusOr<std::shared_ptr<Certificates>> Open(const Tls& tls, absl::Duration limit);
  Certificates(Tls tls, Pems pems);
  Certificates(const Certificates&) = delete;
  Certificates& operator=(const Certificates&) = delete;
  ~Certificates();

  // A channel that uses these must keep this object alive.
  const std::shared_ptr<grpc::ChannelCredentials>& credentials() const { return credentials_; }
  // Slow after each change, so not for the loop.
  std::shared_ptr<const TlsClient> GetTlsClient();
  // Until the job is dropped, `on_ignored` learns why renewed files cannot be used. Loop only.
  Job Subscribe(std::function<void(const std::string&)> on_ignored);

 private:
  bool IsUsing(const Pems& pems);
  void RereadLater();
  void Reread();

  const Tls tls_;
  std::shared_ptr<MemoryFiles> copies_;  // null if there is nothing to watch
  std::shared_ptr<grpc::ChannelCredentials> credentials_;

  std::mutex mutex_;
  std::shared_ptr<const Pems> pems_;
  Time in_use_from_;  // when gRPC has surely picked `pems_` up
  std::shared_ptr<const TlsClient> tls_client_;

  absl::Status complaint_;                                          // Reread only
  std::list<std::function<void(const std::string&)>> subscribers_;  // loop only
};

}  // namespace redial::internal

#endif  // REDIAL_CHANNEL_CERTIFICATES_H_
