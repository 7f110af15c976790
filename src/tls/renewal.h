#ifndef REDIAL_TLS_RENEWAL_H_
#define REDIAL_TLS_RENEWAL_H_

#include <functional>
#include <list>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "runtime/loop.h"
#include "runtime/mutex.h"
#include "tls/memory_files.h"
#include "tls/pem.h"
#include "tls/tls_session.h"

namespace redial::internal {

// The shortest interval of gRPC's watcher. redial reads the real files as often.
constexpr int kRereadSeconds = 1;

// The credentials for a `Tls`, kept up to date with its files. gRPC's own watcher drops a good set
// for a bad one, so it is shown only copies that have been checked. Connections with the same files
// share one of these. Thread-safe.
class Certificates : public std::enable_shared_from_this<Certificates> {
 public:
  // Makes a driver's credentials. They are to follow `copies`, unless that is null. A driver that
  // reads pems() for each new connection gives no such function.
  using MakeCredentials = std::shared_ptr<void> (*)(const Pems& pems,
                                                    const std::shared_ptr<MemoryFiles>& copies);

  // Fails with InvalidArgument. A pipe gets `limit`, within bounds, to deliver its text, and is
  // read only once.
  static absl::StatusOr<std::shared_ptr<Certificates>> Open(const Tls& tls, absl::Duration limit,
                                                            MakeCredentials make);
  Certificates(Tls tls, Pems pems, MakeCredentials make);
  Certificates(const Certificates&) = delete;
  Certificates& operator=(const Certificates&) = delete;

  // A channel that uses these must keep this object alive.
  const std::shared_ptr<void>& credentials() const { return credentials_; }
  // True if the files may be renewed, and this system has no way to show gRPC the new ones.
  bool misses_renewals() const { return credentials_ && !copies_ && can_be_reread_; }
  // The latest good set.
  std::shared_ptr<const Pems> pems();
  // Slow after each change, so not for the loop.
  std::shared_ptr<const TlsClient> GetTlsClient();
  // Until the job is dropped, `on_ignored` learns why renewed files cannot be used. Loop only.
  Job Subscribe(std::function<void(const std::string&)> on_ignored);

 private:
  bool Holds(const Pems& pems);
  bool IsUsing(const Pems& pems);
  void RereadLater();
  void Reread();

  const Tls tls_;
  const bool can_be_reread_;
  std::shared_ptr<MemoryFiles> copies_;  // null if gRPC is to watch nothing
  std::shared_ptr<void> credentials_;

  Mutex mutex_;
  std::shared_ptr<const Pems> pems_ ABSL_GUARDED_BY(mutex_);
  Time in_use_from_ ABSL_GUARDED_BY(mutex_);  // when gRPC has surely picked `pems_` up
  std::shared_ptr<const TlsClient> tls_client_ ABSL_GUARDED_BY(mutex_);

  absl::Status complaint_;                                          // Reread only
  std::list<std::function<void(const std::string&)>> subscribers_;  // loop only
};

}  // namespace redial::internal

#endif  // REDIAL_TLS_RENEWAL_H_
