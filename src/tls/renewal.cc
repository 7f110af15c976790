#include "tls/renewal.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "runtime/workers.h"

namespace redial::internal {
namespace {

constexpr absl::Duration kLeastTimeForAPipe = absl::Seconds(1);
constexpr absl::Duration kMostTimeForAPipe = absl::Minutes(2);

// Makes the paths absolute, so that the files can still be reread after a change of directory.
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

}  // namespace

absl::StatusOr<std::shared_ptr<Certificates>> Certificates::Open(const Tls& tls,
                                                                 absl::Duration limit,
                                                                 MakeCredentials make) {
  absl::StatusOr<Pems> pems =
      ReadPems(tls, std::clamp(limit, kLeastTimeForAPipe, kMostTimeForAPipe));
  if (!pems.ok()) return pems.status();
  const Tls absolute = WithAbsolutePaths(tls);

  static Mutex mutex;
  static auto* const kOpen = new std::map<std::array<std::string, 3>, std::weak_ptr<Certificates>>;
  const MutexLock lock(mutex);
  std::weak_ptr<Certificates>& shared =
      (*kOpen)[{absolute.ca_file, absolute.cert_file, absolute.key_file}];
  // Share the existing object only if gRPC is already using the files' present contents. Files that
  // have only just changed get a new object, so that this connection starts with the new ones.
  if (std::shared_ptr<Certificates> open = shared.lock(); open && open->IsUsing(*pems)) return open;
  if (absl::Status status = CheckPems(tls, *pems); !status.ok()) return status;
  auto fresh = std::make_shared<Certificates>(absolute, *std::move(pems), make);
  shared = fresh;
  for (auto entry = kOpen->begin(); entry != kOpen->end();) {
    entry = entry->second.expired() ? kOpen->erase(entry) : std::next(entry);
  }
  if (fresh->can_be_reread_ && !fresh->misses_renewals()) fresh->RereadLater();
  return fresh;
}

Certificates::Certificates(Tls tls, Pems pems, MakeCredentials make)
    : tls_(std::move(tls)),
      can_be_reread_(CanBeReread(tls_)),
      copies_(can_be_reread_ && make != nullptr ? MemoryFiles::Make(pems) : nullptr),
      credentials_(make != nullptr ? make(pems, copies_) : nullptr),
      pems_(std::make_shared<const Pems>(std::move(pems))) {}

std::shared_ptr<const Pems> Certificates::pems() {
  const MutexLock lock(mutex_);
  return pems_;
}

std::shared_ptr<const TlsClient> Certificates::GetTlsClient() {
  const MutexLock lock(mutex_);
  if (!tls_client_) tls_client_ = TlsClient::Make(pems_.get());
  return tls_client_;
}

Job Certificates::Subscribe(std::function<void(const std::string&)> on_ignored) {
  const auto entry = subscribers_.insert(subscribers_.end(), std::move(on_ignored));
  return {this, [self = shared_from_this(), entry](void* /*unused*/) {
            self->subscribers_.erase(entry);
          }};
}

bool Certificates::Holds(const Pems& pems) {
  const MutexLock lock(mutex_);
  return *pems_ == pems;
}

bool Certificates::IsUsing(const Pems& pems) {
  const MutexLock lock(mutex_);
  return *pems_ == pems && Now() >= in_use_from_;
}

void Certificates::RereadLater() {
  Post([weak = weak_from_this()] {
    // The task passed to Set() below captures `timer`, which keeps the timer alive until it fires.
    const auto timer = std::make_shared<Timer>();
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
  if (pems.ok() && !Holds(*pems)) {
    status = CheckWhole(tls_, *pems);
    status.Update(CheckPems(tls_, *pems));
    if (status.ok() && (!copies_ || copies_->Replace(*pems))) {
      const MutexLock lock(mutex_);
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
