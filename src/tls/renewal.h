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

// Holds the gRPC credentials for a `Tls`, and keeps them up to date when its files change. gRPC's
// own file watcher would replace good certificates with bad ones, such as a half-written file. So
// this class rereads and validates the user's files itself, and copies valid contents to in-memory
// files. gRPC watches only those copies. Connections with the same files share one Certificates
// object. Thread-safe.
class Certificates : public std::enable_shared_from_this<Certificates> {
 public:
  // A function that makes gRPC credentials from `pems`. If `copies` is not null, the credentials
  // must watch the in-memory files in `copies` for renewals.
  //
  // The C++ or Python binding passes such a function to Open() as `make`. A binding may instead
  // build new credentials from pems() for each connection, and pick up renewals that way. Such a
  // binding passes a null `make`.
  using MakeCredentials = std::shared_ptr<void> (*)(const Pems& pems,
                                                    const std::shared_ptr<MemoryFiles>& copies);

  // Loads the certificates that `tls` specifies, or fails with InvalidArgument. A file that is a
  // pipe is read only once, and Open() waits up to `limit` (clamped to between 1 s and 2 minutes)
  // for its text.
  static absl::StatusOr<std::shared_ptr<Certificates>> Open(const Tls& tls, absl::Duration limit,
                                                            MakeCredentials make);
  Certificates(Tls tls, Pems pems, MakeCredentials make);
  Certificates(const Certificates&) = delete;
  Certificates& operator=(const Certificates&) = delete;

  // A channel that uses these credentials must keep this object alive.
  const std::shared_ptr<void>& credentials() const { return credentials_; }
  // True if gRPC will keep using the original certificates even if the user's files are renewed.
  // That happens when this system cannot create the in-memory files (MemoryFiles) through which
  // redial passes renewed certificates to gRPC.
  bool misses_renewals() const { return credentials_ && !copies_ && can_be_reread_; }
  // The most recent valid certificates and key. Renewed files that are damaged, half-written or
  // mismatched are ignored, as far as redial can detect the fault.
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
  // The checked, in-memory copies of the user's files, which gRPC's file watcher rereads. Null if
  // gRPC is not given any files to watch.
  std::shared_ptr<MemoryFiles> copies_;
  std::shared_ptr<void> credentials_;

  Mutex mutex_;
  std::shared_ptr<const Pems> pems_ ABSL_GUARDED_BY(mutex_);
  // The time by which gRPC's file watcher is sure to have loaded the current `pems_`.
  Time in_use_from_ ABSL_GUARDED_BY(mutex_);
  std::shared_ptr<const TlsClient> tls_client_ ABSL_GUARDED_BY(mutex_);

  // The result of the previous Reread(), so that an error is reported once. Used only by Reread().
  absl::Status complaint_;
  // Used only on the event-loop thread.
  std::list<std::function<void(const std::string&)>> subscribers_;
};

}  // namespace redial::internal

#endif  // REDIAL_TLS_RENEWAL_H_
