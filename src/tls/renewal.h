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

// The shortest refresh interval of gRPC's certificate file watcher. redial rereads the user's files
// at the same interval.
constexpr int kRereadSeconds = 1;

// The credentials for a `Tls`, kept up to date with its files. gRPC's own file watcher would
// replace good certificates with bad ones, so it is shown only in-memory copies that have been
// checked. Connections with the same files share one Certificates object. Thread-safe.
class Certificates : public std::enable_shared_from_this<Certificates> {
 public:
  // Makes the gRPC credentials for a driver (the C++ or Python binding), which are to watch the
  // files in `copies` unless that is null. A driver that reads pems() for each new connection
  // passes null in place of this function.
  using MakeCredentials = std::shared_ptr<void> (*)(const Pems& pems,
                                                    const std::shared_ptr<MemoryFiles>& copies);

  // Fails with InvalidArgument. If a file is a pipe, it is read only once, and is given `limit`
  // (clamped to between 1 s and 2 minutes) to deliver its text.
  static absl::StatusOr<std::shared_ptr<Certificates>> Open(const Tls& tls, absl::Duration limit,
                                                            MakeCredentials make);
  Certificates(Tls tls, Pems pems, MakeCredentials make);
  Certificates(const Certificates&) = delete;
  Certificates& operator=(const Certificates&) = delete;

  // A channel that uses these credentials must keep this object alive.
  const std::shared_ptr<void>& credentials() const { return credentials_; }
  // True if the files may be renewed, and this system has no way to show gRPC the new ones.
  bool misses_renewals() const { return credentials_ && !copies_ && can_be_reread_; }
  // The most recent certificates and key that passed the checks.
  std::shared_ptr<const Pems> pems();
  // The first call after each renewal is slow, so do not call this on the event loop.
  std::shared_ptr<const TlsClient> GetTlsClient();
  // Until the Job is destroyed, calls `on_ignored` with the reason when renewed files cannot be
  // used. Use only on the event-loop thread.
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

  // The result of the previous Reread(), so that an error is reported once. Used only by Reread().
  absl::Status complaint_;
  // Used only on the event-loop thread.
  std::list<std::function<void(const std::string&)>> subscribers_;
};

}  // namespace redial::internal

#endif  // REDIAL_TLS_RENEWAL_H_
