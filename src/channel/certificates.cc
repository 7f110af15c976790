#include "channel/certificates.h"

#include <filesystem>
#include <map>

#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>

#include "channel/memory_files.h"
#include "channel/name_verifier.h"
#include "runtime/workers.h"

namespace redial::internal {
namespace {

using Provider = std::shared_ptr<grpc::experimental::CertificateProviderInterface>;

// The shortest interval of gRPC's watcher. redial reads the real files as often.
constexpr int kRereadSeconds = 1;

// So that a change of directory does not lose the files.
Tls WithAbsolutePaths(Tls tls) {
  std::error_code ignored;
  for (std::string* path : {&tls.ca_file, &tls.cert_file, &tls.key_file}) {
    if (!path->empty()) *path = std::filesystem::absolute(*path, ignored);
  }
  return tls;
}

bool CanBeReread(const Tls& tls) {
  std::error_code ignored;
  int files = 0;
  for (const std::string* path : {&tls.ca_file, &tls.cert_file, &tls.key_file}) {
    if (path->empty()) continue;
    if (!std::filesystem::is_regular_file(*path, ignored)) return false;
    ++files;
  }
  return files > 0;
}

// gRPC has renamed these setters. The first overload is taken where it compiles.
template <typename TlsOptions>
auto SetProvider(TlsOptions& options, const Provider& provider, const Pems& pems, int /*preferred*/)
    -> decltype(options.set_root_certificate_provider(provider)) {
  if (!pems.roots.empty()) options.set_root_certificate_provider(provider);
  if (!pems.chain.empty()) options.set_identity_certificate_provider(provider);
}

template <typename TlsOptions>
void SetProvider(TlsOptions& options, const Provider& provider, const Pems& pems,
                 double /*fallback*/) {
  options.set_certificate_provider(provider);
  if (!pems.roots.empty()) options.watch_root_certs();
  if (!pems.chain.empty()) options.watch_identity_key_cert_pairs();
}

std::shared_ptr<grpc::ChannelCredentials> WatchingCredentials(
    const std::shared_ptr<MemoryFiles>& files, const Pems& pems) {
  const std::string identity = pems.chain.empty() ? "" : files->identity_path();
  grpc::experimental::TlsChannelCredentialsOptions options;
  SetProvider(
      options,
      std::make_shared<grpc::experimental::FileWatcherCertificateProvider>(
          identity, identity, pems.roots.empty() ? "" : files->roots_path(), kRereadSeconds),
      pems, 0);
  // gRPC can keep watching after the connection has gone, and must not find another's text there.
  options.set_certificate_verifier(MakeNameVerifier(files));
  return grpc::experimental::TlsCredentials(options);
}

}  // namespace

absl::StatusOr<std::shared_ptr<Certificates>> Certificates::Open(const Tls& tls,
                                                                 absl::Duration limit) {
  absl::StatusOr<Pems> pems = ReadPems(tls, limit);
  if (!pems.ok()) return pems.status();
  const Tls absolute = WithAbsolutePaths(tls);

  static std::mutex mutex;
  static auto* const kOpen = new std::map<std::array<std::string, 3>, std::weak_ptr<Certificates>>;
  const std::lock_guard lock(mutex);
  std::weak_ptr<Certificates>& shared =
      (*kOpen)[{absolute.ca_file, absolute.cert_file, absolute.key_file}];
  // Files that have only just changed get a new watcher, so that this connection starts with them.
  if (std::shared_ptr<Certificates> open = shared.lock(); open && open->IsUsing(*pems)) return open;
  if (absl::Status status = CheckPems(tls, *pems); !status.ok()) return status;
  auto fresh = std::make_shared<Certificates>(absolute, *std::move(pems));
  shared = fresh;
  for (auto entry = kOpen->begin(); entry != kOpen->end();) {
    entry = entry->second.expired() ? kOpen->erase(entry) : std::next(entry);
  }
  if (fresh->copies_) fresh->RereadLater();
  return fresh;
}

Certificates::Certificates(Tls tls, Pems pems)
    : tls_(std::move(tls)),
      copies_(CanBeReread(tls_) ? MemoryFiles::Make(pems) : nullptr),
      credentials_(copies_ ? WatchingCredentials(copies_, pems)
                           : grpc::SslCredentials({pems.roots, pems.key, pems.chain})),
      pems_(std::make_shared<const Pems>(std::move(pems))) {}

Certificates::~Certificates() = default;

std::shared_ptr<const TlsClient> Certificates::GetTlsClient() {
  const std::lock_guard lock(mutex_);
  if (!tls_client_) tls_client_ = TlsClient::Make(pems_.get());
  return tls_client_;
}

Job Certificates::Subscribe(std::function<void(const std::string&)> on_ignored) {
  const auto entry = subscribers_.insert(subscribers_.end(), std::move(on_ignored));
  return {this, [self = shared_from_this(), entry](void* /*unused*/) {
            self->subscribers_.erase(entry);
          }};
}

bool Certificates::IsUsing(const Pems& pems) {
  const std::lock_guard lock(mutex_);
  return *pems_ == pems && Now() >= in_use_from_;
}

void Certificates::RereadLater() {
  Post([weak = weak_from_this()] {
    const auto timer = std::make_shared<Timer>();  // its own task owns it
    timer->Set(Now() + absl::Seconds(kRereadSeconds), [weak, timer] {
      Workers::ForFiles().Run([weak] {
        if (const std::shared_ptr<Certificates> self = weak.lock()) self->Reread();
      });
    });
  });
}

void Certificates::Reread() {
  absl::StatusOr<Pems> pems = ReadPems(tls_, absl::ZeroDuration());
  absl::Status status = pems.status();
  if (pems.ok() && !(*pems == *pems_)) {
    status = CheckWhole(tls_, *pems);
    status.Update(CheckPems(tls_, *pems));
    if (status.ok() && copies_->Replace(*pems)) {
      const std::lock_guard lock(mutex_);
      pems_ = std::make_shared<const Pems>(*std::move(pems));
      in_use_from_ = Now() + absl::Seconds(2 * kRereadSeconds);
      tls_client_.reset();
    }
  }
  if (std::exchange(complaint_, status) != status && !status.ok()) {
    Post([self = shared_from_this(), why = std::string(status.message())] {
      for (const auto& subscriber : self->subscribers_) subscriber(why);
    });
  }
  RereadLater();
}

}  // namespace redial::internal
